"""Three new hires, each started by a message."""

from orchestra import engine
from project.demo.stage import Say, tell, work


def play(say: Say) -> None:
    say("Onboarding")
    for name in ("Junior Developer", "Office Manager"):
        engine.send("contract signed", variables={"name": name, "remote": False})
    message = engine.send("contract signed", variables={"name": "New Hire", "remote": True})
    work()
    assert message.instance
    tell(say, message.instance, "a BPMN file runs; a manager has yet to plan the first week")
