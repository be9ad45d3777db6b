"""`oncorisk phenotype`: a file of notes in, a line of phenotypes out for each."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.storage import loaded, locate
from oncorisk.jobs.note_files import NoteLine, read_notes
from oncorisk.models.phenotypes.combined import load_combined
from oncorisk.models.phenotypes.findings import FIELDS, MODEL, Phenotypes, Tagger
from oncorisk.models.phenotypes.rules import RulesTagger

_CHARACTERS_AT_ONCE = 2_000_000


def choose(kind: str, checkpoint: str | None, workspace: Path, *, allow_synthetic: bool) -> Tagger:
    if kind == "rules":
        return RulesTagger()
    load = load_combined if kind == "auto" else _load_bert
    if checkpoint:
        return load(checkpoint)
    registered = _registered(
        locate(workspace) / "models", insist=kind == "bert", allow_synthetic=allow_synthetic
    )
    return loaded(registered, load) if registered else RulesTagger()


def _load_bert(checkpoint: Path | str) -> Tagger:
    from oncorisk.models.phenotypes.bert import BertTagger

    return BertTagger.load(checkpoint)


def _registered(models: Path, *, insist: bool, allow_synthetic: bool) -> Path | None:
    """The tagger in service. One who insists gets the newest, even if it did not earn its place."""
    model = None
    if (models / MODEL).exists():
        from oncorisk.warehouse.registry import Registry

        registry = Registry(models)
        model = registry.serving(MODEL)
        if insist and model is None and (versions := registry.versions(MODEL)):
            model = registry.get(MODEL, versions[-1])
    if model and (allow_synthetic or not model.manifest.synthetic):
        return model.folder
    if model and insist:
        raise UsageError(
            "The tagger was trained on simulated notes. Pass --allow-synthetic-models to use it."
        )
    if insist:
        raise UsageError(
            "No tagger is registered. Run `oncorisk train phenotypes`, or name one with --checkpoint."
        )
    return None


def print_phenotypes(path: Path, tagger: Tagger) -> None:
    """A bad line still gets its line, with an `error`, and fails the command at the end."""
    first_problem, problems = None, 0
    for notes in _batches(read_notes(path)):
        for note, found in zip(notes, tagger.tag([note.text for note in notes]), strict=True):
            print(json.dumps(_answer(note, found)))
            first_problem = first_problem or note.problem
            problems += note.problem is not None
    if problems:
        raise InputError(f"{first_problem}. Lines that could not be read: {problems:,}; each has an `error`.")


def _answer(note: NoteLine, found: Phenotypes) -> dict[str, object]:
    evidence = {
        field: {
            "start": each.start,
            "end": each.end,
            "text": note.text[each.start : each.end],
            "derived": each.derived,
        }
        | ({"conflicts": each.conflicts} if each.conflicts else {})
        for field, each in found.items()
    }
    values = {field: found[field].value if field in found else None for field in FIELDS}
    return {"id": note.id, **values, "evidence": evidence} | ({"error": note.problem} if note.problem else {})


def _batches(notes: Iterable[NoteLine]) -> Iterator[list[NoteLine]]:
    batch: list[NoteLine] = []
    characters = 0
    for note in notes:
        batch.append(note)
        characters += len(note.text) + 100
        if characters >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    yield batch
