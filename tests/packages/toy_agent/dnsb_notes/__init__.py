"""A toy configuration tool from outside dnsb: its agent keeps /notes as the lab file says."""

from pathlib import Path

from dnsb import schema
from dnsb.api import (
    NODE,
    Agent,
    CheckKind,
    Command,
    Container,
    File,
    Outcome,
    Run,
    Software,
    error,
    lab_arguments,
)

# Prints the name of each note that differs, and mends it unless it is a dry run.
APPLY = """
mkdir -p /notes && cd /wanted
for name in *; do
    [ -f "$name" ] && ! cmp -s "$name" "/notes/$name" || continue
    echo "$name"
    [ "$1" = dry ] || cp "$name" /notes/ || exit
done
"""


class NotesAgent(Agent):
    noun = "notes agent"

    def converge(self, running, service, dry_run):
        result = running.exec(service.name, ["sh", "-c", APPLY, "sh", "dry" if dry_run else "real"])
        if result.code:
            return Run(ok=False, failed=1, detail=result.stderr)
        return Run(ok=True, changed=len(result.stdout.split()), detail=result.stdout)


class Notes(Software):
    name = "notes"
    releases = {"1": "debian:12"}
    templates = Path(__file__).parent / "templates"
    options = {"notes": schema.map_of(schema.text(), "The text of each note, by name.")}
    agent = NotesAgent()

    def render(self, service, context, placed):
        notes = service.config.get("notes", {})
        for name in notes:
            if not name.isalnum():
                raise error("a note's name is letters and digits", name)
        files = {f"/wanted/{name}": File(text.encode(), effect="live") for name, text in notes.items()}
        return Container(files=files, folders={"/wanted": ""}, command=["sleep", "infinity"], probe="true")


class NoteCheck(CheckKind):
    name = "note"
    keys = {"note": schema.text("A note's name."), "says": schema.text("Its text."), "node": NODE}
    required = ("says", "node")
    retries = False

    def run(self, running, check):
        for service in self.nodes(running.lab, check):
            text = running.exec(service.name, ["cat", f"/notes/{check['note']}"]).stdout
            if text != check["says"]:
                return Outcome(False, f"{service.name}: expected '{check['says']}', got '{text}'")
        return Outcome(True)


def arguments(parser):
    lab_arguments(parser)
    parser.add_argument("node", metavar="NODE")


def list_notes(args, session):
    result = session.start().exec(args.node, ["ls", "/notes"])
    print(result.stdout, end="")
    return result.code


SOFTWARE = Notes()
CHECK = NoteCheck()
COMMAND = Command(arguments, list_notes, "list a node's notes")
