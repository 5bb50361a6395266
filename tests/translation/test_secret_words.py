"""The default masking knows the languages that orchestra ships."""

import pytest

from orchestra import Workflow, checks
from orchestra.core.values.masking import MASK, is_secret
from orchestra.designs import form_edits, forms, questions
from orchestra.engine.forms import masking


def key_of(label):
    return questions.read(form_edits.add(None, "text", label)["components"][0]).key


def test_questions_that_ask_for_a_secret_are_masked():
    labels = """Kennwort, Passwort, WLAN-Passwort, Geheimzahl, Zugangsdaten, Privater Schlüssel,
        Lizenzschlüssel, Contraseña, Clave, Nueva clave, Código de acceso, Mot de passe, MDP,
        Code d’accès, Clé privée, Phrase secrète, Jeton d’accès,
        Bitte geben Sie hier nun Ihr ganz persönliches Kennwort ein,
        Please tell us what you have chosen as your password"""
    assert [label for label in labels.split(",") if not is_secret(key_of(label.strip()))] == []


def test_ordinary_questions_are_not():
    labels = """Gehaltsanpassung, Kapital, Papierformat, Was ist passiert?, Nombre de passagers,
        Passt der Termin?, Engpass, Physiotherapie, Geheimhaltung, Kostenschlüssel, Capitán,
        Secretaría, Palabra clave, Terapia, Que s’est-il passé ?, Dépassement, Livraison rapide"""
    assert [label for label in labels.split(",") if is_secret(key_of(label.strip()))] == []


def test_a_stem_does_not_excuse_a_secret_beside_it():
    names = """apikey authtoken passwd dbpass accesskey motdepasse kapitalpasswort slackapitoken
        wlanpass awspass userapidata passtoken passtext passenc passAge papier_key secretarn"""
    assert [name for name in names.split() if not is_secret(name)] == []


def test_a_masked_choice_offers_in_words_to_keep_its_answer():
    kind = forms.read(form_edits.add(None, "yes_or_no", "Kennwort")).form_class
    shown = str(masking.protect(kind(variables={"kennwort": True}), {}))
    assert "Keep the hidden answer" in shown
    assert shown.count(MASK) == 1  # It is the option's value, and no label.


@pytest.mark.usefixtures("flow")
def test_a_fact_that_would_be_masked_is_warned_of():
    flow = Workflow("w", facts=["kapital", "kennwort"], private_facts=["api_key"], replace=True)
    flow.begin.then(flow.end("end"))
    [warning] = [one for one in checks.workflows.check_workflows() if one.id == "orchestra.W017"]
    assert "'kennwort'" in warning.msg
