"""The example site under an admin theme.

ORCHESTRA_TEST_THEME=unfold pytest --full -p tests.themes.plugin tests/browser/test_admin.py
"""
