from typing import Any

from django.core.management.base import CommandError, CommandParser

from orchestra import engine
from orchestra.core.values.mistakes import show, suggest
from orchestra.designs import drafts, files
from orchestra.designs.setting import Setting
from orchestra.engine import arguments
from orchestra.exceptions import Conflict
from orchestra.management.base import VerbCommand, positive, read_file
from orchestra.models import Design
from orchestra.store import locks
from orchestra.store.database import alias, transact


class Command(VerbCommand):
    help = "Print a design as JSON, or read such a file into a design's draft."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("action", choices=["export", "import"])
        parser.add_argument("what", metavar="NAME_OR_FILE", help="- is standard input.")
        parser.add_argument("--tenant", default="", help="Default: the shared design.")
        parser.add_argument(
            "--release", type=positive, metavar="N", help="Export this release, not the draft."
        )
        parser.add_argument("--publish", action="store_true", help="Publish what is imported.")
        parser.add_argument("--note", default="", help="For the release.")
        parser.add_argument(
            "--despite-trials", action="store_true", help="Even if a saved trial ends elsewhere."
        )

    def handle(self, *, action: str, what: str, **options: Any) -> None:
        tenant = arguments.key("tenant", options.pop("tenant"), 200)
        if action == "export" and options["publish"]:
            raise CommandError("--publish is for import.")
        if action == "import" and options["release"]:
            raise CommandError("--release is for export.")
        if action == "export":
            self._export(arguments.key("name", what), tenant, options["release"])
        else:
            setting = files.read(read_file(what, files.MAX_BYTES), tenant)
            # If publishing is refused, the draft stays as it was too.
            result = transact(alias(), lambda: self._import(setting, options))
            lines = [f"{setting.name}: the draft is {result['draft']}."]
            if result["release"]:
                lines.append(f"Release {result['release']} is active.")
            self.report(result, *lines)

    def _export(self, name: str, tenant: str, number: int | None) -> None:
        designs = Design.objects.using(alias()).filter(tenant=tenant)
        if (design := designs.filter(name=name).first()) is None:
            hint = suggest(name, designs.values_list("name", flat=True))
            whose = f"of the tenant {show(tenant)}" if tenant else "that is shared"
            raise CommandError(f"There is no design {show(name)} {whose}. {hint}")
        text = (
            design.releases.filter(number=number or 0).values_list("blueprint", flat=True).first()
        )
        if number and text is None:
            raise CommandError(f"{name!r} has no release {number}.")
        self.stdout.write(files.export(Setting.of(design, text)), ending="")

    def _import(self, setting: Setting, options: dict[str, Any]) -> dict[str, Any]:
        author = self.author(options)
        who = arguments.author(**author)
        locks.begin(alias())
        stored = Design.objects.using(alias()).filter(name=setting.name, tenant=setting.tenant)
        if (design := stored.first()) is None:
            design, draft = drafts.begin(setting, who), "new"
        elif design.toolbox != setting.toolbox.name:
            raise Conflict(f"The design {setting.name!r} has the toolbox {design.toolbox!r}.")
        else:
            revision = design.revision
            drafts.save(design, setting.blueprint, who)
            draft = "unchanged" if design.revision == revision else "replaced"
        number = None
        if options["publish"]:
            given = {name: options[name] for name in ("note", "despite_trials")}
            number = engine.publish(design, **given, **author).number
        return {"id": design.pk, "draft": draft, "release": number}
