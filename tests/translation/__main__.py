"""Merge the source's strings into the catalogues, compile them, and list what is left to do."""

import sys

from tests.translation import catalogues

catalogues.update()
faults = [
    f"{language}: {fault}"
    for language in catalogues.LANGUAGES
    for check in (catalogues.faults_in, catalogues.clashes_with_django)
    for fault in check(catalogues.read(language))
]
sys.exit("\n".join(faults) or 0)
