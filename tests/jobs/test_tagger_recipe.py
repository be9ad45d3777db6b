"""The whole recipe on a tiny model, then nights with the tagger that it made."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
import transformers
from phenotypes_builders import oncorisk, pathology, read, tagged_rows, write_notes, write_shards

from oncorisk.core.errors import InputError, TooFewEventsError, UsageError
from oncorisk.jobs import phenotypes_training
from oncorisk.jobs.phenotypes import Tagged, choose_tagger, tag_notes
from oncorisk.models.phenotypes import bert as bert_module
from oncorisk.models.phenotypes.bert import BertTagger
from oncorisk.models.phenotypes.findings import Span
from oncorisk.models.phenotypes.note import Note
from oncorisk.models.phenotypes.recipe.training import Schedule, load_language_model, pretrain
from oncorisk.models.phenotypes.recipe.vocabulary import small_model
from oncorisk.serving.phenotypes import FEATURE_VERSION
from oncorisk.warehouse.registry import Manifest, Registry

TEXTS = [pathology(number)[0] for number in range(100)]
UNSEEN = [pathology(number)[0] for number in range(100, 120)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    notes = write_notes(folder / "notes.jsonl", TEXTS)
    small_model([]).save(folder / "base")
    oncorisk("tagger", "vocabulary", notes, "--base", folder / "base", "--out", folder / "extended")
    oncorisk("tagger", "pretrain", notes, "--base", folder / "extended", "--out", folder / "pretrained")
    (folder / "spans.jsonl").write_text(oncorisk("tagger", "label", notes))
    options = (
        "--base",
        folder / "pretrained",
        "--out",
        folder / "tagger",
        "--epochs",
        10,
        "--learning-rate",
        2e-3,
    )
    oncorisk("tagger", "finetune", folder / "spans.jsonl", *options)
    return folder


def use_cohort(monkeypatch, folder, patients, **options):
    stories = {f"p{number}": pathology(number) for number in range(patients)}
    facts = [(patient, *fact) for patient, (_, structured) in stories.items() for fact in structured.items()]
    notes = [(patient, text) for patient, (text, _) in stories.items()]
    shards = write_shards(folder, notes, **{"structured": facts} | options)
    monkeypatch.setattr(phenotypes_training.timelines, "build", lambda *_: SimpleNamespace(shards=shards))
    return shards


def test_new_words_become_one_token_that_starts_as_the_mean_of_its_pieces(made):
    old, new = load_language_model(made / "base"), load_language_model(made / "extended")
    pieces = old.tokenizer.encode("carcinoma", add_special_tokens=False)
    (token,) = new.tokenizer.encode("Carcinoma", add_special_tokens=False)
    mean = old.model.get_input_embeddings().weight[pieces].mean(dim=0)
    assert len(pieces) > 1
    assert torch.allclose(new.model.get_input_embeddings().weight[token], mean)


def test_pretraining_lowers_the_masked_language_loss(made):
    losses = []
    schedule = Schedule(epochs=6, learning_rate=2e-3, on_epoch=lambda _, loss: losses.append(loss))
    pretrain(load_language_model(made / "extended"), TEXTS, schedule)
    assert losses[-1] < 0.8 * losses[0]


def test_the_tagger_scores_well_on_unseen_notes_and_gives_the_rules_fields(made, tmp_path):
    notes = write_notes(tmp_path / "unseen.jsonl", UNSEEN)
    (tmp_path / "spans.jsonl").write_text(oncorisk("tagger", "label", notes))
    scores = json.loads(
        oncorisk("tagger", "evaluate", tmp_path / "spans.jsonl", "--checkpoint", made / "tagger")
    )
    assert scores["lenient"]["macro_f1"] >= scores["strict"]["macro_f1"] > 0.8
    by_rules = oncorisk("phenotype", notes, "--tagger", "rules")
    for kind in ("bert", "auto"):
        assert oncorisk("phenotype", notes, "--tagger", kind, "--checkpoint", made / "tagger") == by_rules


@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_fast_path_finds_the_spans_of_the_transformers_pipeline(made, monkeypatch, bfloat16):
    monkeypatch.setattr(bert_module, "has_bfloat16", lambda _: bfloat16)
    pipeline = transformers.pipeline(
        "token-classification", str(made / "tagger"), aggregation_strategy="first"
    )
    notes = [Note(text) for text in [*UNSEEN[:4], "Odd words leave the left lobular grade in doubt."]]
    expected = [
        [
            Span(start + entity["start"], start + entity["end"], entity["entity_group"])
            for start, end in note.sentences()
            for entity in pipeline(note.cased[start:end])
        ]
        for note in notes
    ]
    assert (
        BertTagger.load(made / "tagger").find_spans([(note, note.sentences()) for note in notes]) == expected
    )


def test_the_tagger_reads_the_end_of_a_long_report(made):
    text = "The specimen was inked. " * 500 + UNSEEN[0]
    assert read(text, BertTagger.load(made / "tagger")) == read(UNSEEN[0])


def test_checkpoints_that_are_unsafe_or_unfit_are_refused(made, tmp_path):
    pickled = shutil.copytree(made / "tagger", tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        BertTagger.load(pickled)
    (pickled / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="Cannot load"):
        BertTagger.load(pickled)
    with pytest.raises(InputError, match="not a phenotype tagger"):
        BertTagger.load(made / "pretrained")
    with pytest.raises(UsageError, match="no folder"):
        BertTagger.load(str(tmp_path / "misspelt"))
    with pytest.raises(UsageError, match="already exists"):
        oncorisk(
            "tagger", "pretrain", made / "notes.jsonl", "--base", made / "base", "--out", made / "tagger"
        )


def test_a_site_trains_on_its_own_notes_and_the_next_night_uses_the_tagger(
    workspace, engines, tmp_path, monkeypatch
):
    monkeypatch.setattr(type(engines), "cores", 1)
    shards = use_cohort(monkeypatch, tmp_path, 100)
    tag_notes(workspace, engines, shards, choose_tagger(workspace))
    by_rules = tagged_rows(shards)

    model = phenotypes_training.train(workspace, engines)

    choice = choose_tagger(workspace)
    assert (choice.checkpoint, choice.reads_real_notes) == (model.folder, True)
    assert {file.suffix for file in model.folder.iterdir()} == {".json", ".safetensors"}
    assert tag_notes(workspace, engines, shards, choice) == Tagged(100, 100)
    assert tagged_rows(shards) == by_rules
    monkeypatch.setattr(engines, "pool", None)
    assert tag_notes(workspace, engines, shards, choice) == Tagged(100, 0)


def test_a_tagger_that_cannot_be_checked_stays_out_of_service(
    made, workspace, engines, tmp_path, monkeypatch
):
    use_cohort(monkeypatch, tmp_path, 20, structured=[], simulated=["p3"])
    model = phenotypes_training.adopt(workspace, engines, str(made / "tagger"))
    assert model.manifest.synthetic
    assert choose_tagger(workspace, allow_synthetic=True).checkpoint is None
    with pytest.raises(TooFewEventsError, match="there are 20"):
        phenotypes_training.train(workspace, engines)


def test_a_tagger_of_simulated_notes_reads_real_ones_only_when_allowed(
    made, workspace, engines, tmp_path, monkeypatch
):
    registry = Registry(workspace.models)
    with registry.draft("phenotypes") as folder:
        shutil.copytree(made / "tagger", folder, dirs_exist_ok=True)
        registry.promote(registry.register("phenotypes", folder, Manifest(FEATURE_VERSION, True, "")))
    seen = []
    spy = SimpleNamespace(tag=lambda texts: [seen.append(text) or {} for text in texts])
    monkeypatch.setattr(engines, "pool", lambda _, work, items: [work(spy, item) for item in items])
    shards = write_shards(tmp_path, [("real", TEXTS[0]), ("invented", TEXTS[1])], simulated=["invented"])

    tag_notes(workspace, engines, shards, choose_tagger(workspace))
    assert seen == [TEXTS[1]]
    assert {row["patient_id"] for row in tagged_rows(shards)} == {"real"}
    tag_notes(workspace, engines, shards, choose_tagger(workspace, allow_synthetic=True))
    assert TEXTS[0] in seen
    with pytest.raises(UsageError, match="--allow-synthetic-models"):
        oncorisk("--workspace", workspace.root, "phenotype", made / "notes.jsonl", "--tagger", "bert")
