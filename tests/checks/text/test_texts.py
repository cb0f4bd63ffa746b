import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import nbhelpers as nbh
from nbhelpers import fixes
from nbhelpers.checks.text.blocks import BLOCK, CHAIN, MATCH, SURE_RUN, Blocks, hashed
from tests.checks.text.catalogue import CASES, TRAINING, by_id, inverted
from tests.checks.text.data import BOS, EOS, MASK, PIECES, UNK, Padder, Tokenizer, batches, chat, said, text
from tests.loaders import Streamed, diagnose, needs_fork, only

pytestmark = needs_fork
PRIVATE = [PIECES.index("▁$<b>"), PIECES.index("▁ann@example.org"), 333]


def checks_of(loader, **options):
    return [(each.check, each.indices) for each in diagnose(loader, **options).findings]


@pytest.fixture(scope="module")
def report():
    return diagnose(batches(lambda i: text(i, [BOS, *PRIVATE, *[UNK] * 4, EOS]) if i == 7 else chat(i)))


def test_a_sample_is_written_with_what_the_loss_does_with_each_token(report):
    ids = chat(0)["input_ids"]
    prompt, answer = (" ".join(f"w{token}" for token in part) for part in (ids[1:9], ids[9:-1]))
    shown = repr(report.decode(0))
    assert shown.startswith(f"input_ids: [ignored: ⟨<s>⟩ {prompt}][target:  {answer}⟨</s>⟩][padding: ⟨<pad>⟩")
    assert "ann@example.org" in repr(report)


def test_decoded_text_stays_text_and_is_shared_only_as_a_picture(report):
    page = report.to_html()
    for html in page, report.decode(7)._repr_html_():
        assert "<span>$</span>&lt;b&gt;" in html and "$<b>" not in html
    assert "w333" in page and "ann@" not in page and "ann@" in report.to_html(identifiers=True)
    assert "w333" not in report.to_markdown() + report.to_html(pictures=False)


def test_the_profile_has_the_shares_of_padding_and_targets_also_when_saved(tmp_path):
    loader = DataLoader([*map(chat, range(12))], 4, collate_fn=Padder())
    masks, labels = (torch.cat([batch[key].flatten() for batch in loader]) for key in ("attention_mask", "labels"))
    diagnose(loader).save(tmp_path / "chats.nbh")
    loaded = nbh.Report.load(tmp_path / "chats.nbh")
    expected = {"padding": float((masks == 0).float().mean()), "targets": float((labels >= 0).float().mean())}
    assert loaded.fields.loc["input_ids", "shares"] == pytest.approx(expected, abs=1e-3)
    assert "share of targets in the batch, %" in [ax.get_title() for ax in nbh.plots.profile(loaded).axes]
    with pytest.raises(ValueError, match="without its dataset"):
        loaded.decode(0)


def test_without_a_tokenizer_ids_and_masks_are_checked_and_the_rest_is_named():
    report = diagnose(batches(text, pad=EOS, change=by_id, tokenizer=False))
    assert only(report).check == "ignored_ends" and "id 2" in only(report).message
    assert "Pass tokenizer=" in report.checks.to_string()
    assert checks_of(batches(inverted, tokenizer=False)) == [("learnt_prompts", [])]


def test_an_end_token_that_the_mask_hides_is_restored():
    def by_pad(batch):
        return by_id(batch) | {"attention_mask": (batch["input_ids"] != EOS).long()}

    report = diagnose(batches(text, pad=EOS, change=by_pad))
    assert only(report).check == "ignored_ends"
    assert all((batch["labels"] == EOS).sum(1).tolist() == [1] * 4 for batch in report.fix(quiet=True))


def test_a_collate_function_that_sorts_does_not_shift_the_blame():
    padder = Padder(most=40)

    def sorting(samples):
        return Padder()(sorted(samples, key=lambda sample: -len(sample["input_ids"])))

    def cutting(samples):
        return padder(sorted(samples, key=lambda sample: -len(sample["input_ids"])))

    unknown = batches(lambda i: text(i, [*[UNK] * 30, EOS]) if i == 7 else text(i), sorting)
    assert checks_of(unknown, tokenizer=Tokenizer()) == [("unknown_tokens", [7])]
    assert checks_of(batches(lambda i: chat(i, 50 if i == 7 else 8), cutting)) == [("no_targets", [7])]


def test_a_mask_that_hides_the_text_is_the_only_finding():
    loader = batches(change=lambda batch: {"attention_mask": 1 - batch["attention_mask"]})
    assert checks_of(loader) == [("wrong_attention_mask", [])]


def test_labels_of_another_sample_or_of_the_token_before():
    for axis in 0, 1:
        loader = batches(text, change=lambda batch, axis=axis: {"labels": batch["labels"].roll(1, axis)})
        assert checks_of(loader) == [("differing_labels", [])]


def test_labels_that_are_cloned_after_masking():
    def masking(clones_first):
        def change(batch):
            chosen = (torch.arange(batch["input_ids"].shape[1]) % 4 == 2) & (batch["input_ids"] > MASK)
            ids = batch["input_ids"].masked_fill(chosen, MASK)
            return {"input_ids": ids, "labels": torch.where(chosen, batch["input_ids"] if clones_first else ids, -100)}

        return batches(text, change=change)

    assert checks_of(masking(clones_first=True)) == []
    assert checks_of(masking(clones_first=False)) == [("differing_labels", [])]


def test_tuples_and_streams():
    rows = Padder()([text(i, [BOS, *[UNK] * 9, EOS]) if i == 7 else text(i) for i in range(24)])
    tuples = DataLoader(TensorDataset(rows["input_ids"], rows["attention_mask"], torch.arange(24) % 2), 4)
    assert checks_of(tuples, tokenizer=Tokenizer()) == [("unknown_tokens", [7])]
    stream = Streamed(lambda: (chat(i, 50 if i == 7 else 8) for i in range(24)))
    report = diagnose(DataLoader(stream, 4, collate_fn=Padder(most=40)))
    assert (only(report).check, report.culprits) == ("no_targets", [7]) and "[ignored: " in repr(report.decode(7))


def test_texts_are_found_in_a_saved_report(tmp_path):
    diagnose(TRAINING).save(tmp_path / "training.nbh")
    assert checks_of(CASES["leaked_texts"][0](), against=tmp_path / "training.nbh") == [("leaked_texts", [7])]


@pytest.mark.parametrize("start", range(BLOCK))
def test_a_long_run_is_found_at_any_offset(start):
    theirs = np.array(said(0, 200))
    hashes = np.frombuffer(hashed(theirs, np.array([200]), None).blocks, "<u4")
    ours = np.concatenate([said(1), theirs[start : start + SURE_RUN], said(2)])
    found = hashed(ours, np.array([len(ours)]), Blocks(np.sort(hashes), np.argsort(hashes)))
    assert len(np.frombuffer(found.matches, MATCH)) >= CHAIN


def test_a_repair_leaves_ids_that_are_also_the_labels_alone():
    ids = torch.tensor([[5, 6, 0]])
    batch = {"input_ids": ids, "labels": ids, "attention_mask": ids.sign()}
    repaired = fixes.IgnorePadding(lambda _: batch, mask="attention_mask")([])
    assert (repaired["labels"].tolist(), ids.tolist()) == ([[5, 6, -100]], [[5, 6, 0]])


def test_what_is_no_tokenizer_is_refused():
    with pytest.raises(TypeError, match="decode"):
        diagnose(batches(), tokenizer=5)
