"""Fine-tuning with real tokenizers and collators, which are loaded by name."""

import copy
from functools import cache, partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

pytest.importorskip("transformers")

import transformers
from transformers import (
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    DataCollatorForTokenClassification,
    DataCollatorWithFlattening,
    DataCollatorWithPadding,
    default_data_collator,
)

import nbhelpers as nbh
from tests import loaders

NAMES = {
    "gpt": "distilbert/distilgpt2",
    "bert": "google-bert/bert-base-cased",
    "roberta": "FacebookAI/roberta-base",
    "t5": "google-t5/t5-small",
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
WORDS = "a heron waits beside the estuary while tides rearrange sandbanks and fishermen mend their nets in Aberystwyth"
SIZE = 32
diagnose = partial(loaders.diagnose, workers=0)  # forking a process that holds transformers takes most of the time


@cache
def tok(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAMES[name])
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def said(seed, least=5, spread=11):
    return " ".join(np.random.default_rng(seed).choice(WORDS.split(), least + seed % spread))


def loader_of(make, collate, size=SIZE):
    rows = [make(i) for i in range(size)]
    return DataLoader(rows, 4, shuffle=True, generator=torch.Generator().manual_seed(0), collate_fn=collate)


def turns(i, count=1):
    pairs = [(said(i + 100 * k, 9), said(i + 100 * k + 50, 3)) for k in range(count)]
    return [
        {"role": role, "content": text}
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def chat(i, count=1, learns="assistant"):
    """The labels are the text and the end token of each turn of that speaker."""
    ids, labels = [], []
    for turn in [{"role": "system", "content": "Be brief."}, *turns(i, count)]:
        for text in f"<|im_start|>{turn['role']}\n", turn["content"] + "<|im_end|>", "\n":
            own = tok("chat")(text).input_ids
            ids += own
            labels += own if turn["role"] == learns and text.endswith("|>") else [-100] * len(own)
    return {"input_ids": ids, "labels": labels}


def plain(name, text=said, **options):
    return lambda i: dict(tok(name)(text(i), **options))


def ended(i):
    return said(i) + "<|endoftext|>"


def copied(make):
    return lambda i: (row := make(i)) | {"labels": row["input_ids"]}


def tagged(name, align):
    def make(i):
        words = said(i).split()
        encoded = tok(name)(words, is_split_into_words=True)
        return {**encoded, "labels": align([len(word) % 5 for word in words], encoded.word_ids())}

    return loader_of(make, DataCollatorForTokenClassification(tok(name)))


def first_pieces(tags, words):
    return [
        -100 if word is None or word == before else tags[word]
        for before, word in zip([None, *words], words, strict=False)
    ]


def summaries(name, target=lambda i: said(i + 70, 3), **options):
    return loader_of(lambda i: dict(tok(name)(said(i, 20), text_target=target(i), **options)), seq2seq(name))


def seq2seq(name):
    return DataCollatorForSeq2Seq(tok(name))


def reviews(name, text=said, **options):
    return loader_of(lambda i: plain(name, text, **options)(i) | {"label": i % 2}, DataCollatorWithPadding(tok(name)))


def on_the_left():
    tokenizer = copy.copy(tok("chat"))
    tokenizer.padding_side = "left"
    return DataCollatorForSeq2Seq(tokenizer)


def tokenising(name, **options):
    tokenizer = tok(name)
    return lambda texts: tokenizer(texts, padding=True, return_tensors="pt", **options)


def without(key, make):
    return lambda i: {name: value for name, value in make(i).items() if name != key}


PADDED = {"padding": "max_length", "max_length": 64}
HEALTHY = {
    "chats of several turns": lambda: loader_of(lambda i: chat(i, 1 + i % 3), seq2seq("chat")),
    "chats padded on the left": lambda: loader_of(chat, on_the_left()),
    "whole chats": lambda: loader_of(copied(chat), seq2seq("chat")),
    "flattened chats": lambda: loader_of(lambda i: chat(i, 2), DataCollatorWithFlattening()),
    "a pad token that is the end token": lambda: loader_of(copied(plain("gpt", ended)), seq2seq("gpt")),
    "masked words": lambda: loader_of(plain("roberta"), DataCollatorForLanguageModeling(tok("roberta"))),
    "tags on first pieces": lambda: tagged("bert", first_pieces),
    "tags on byte-level pieces": lambda: tagged("roberta", first_pieces),
    "one tag throughout the specials": lambda: tagged(
        "bert", lambda tags, words: [0 if k is None else tags[k] for k in words]
    ),
    "summaries": lambda: summaries("roberta"),
    "corrections of grammar": lambda: summaries("t5", lambda i: said(i, 20) + " too" * (i % 2)),
    "pairs of sentences": lambda: loader_of(
        lambda i: dict(tok("roberta")(said(i), said(i + 40))) | {"labels": [i % 2, 1, 0]},
        DataCollatorWithPadding(tok("roberta")),
    ),
    "reviews for a causal model": lambda: reviews("gpt", **PADDED),
    "a collator that tokenises": lambda: loader_of(said, tokenising("bert")),
    "markup": lambda: reviews("chat", lambda i: f"<div>{said(i)} x[i] <| y</div>" + " on <|eot_id|>" * (i == 3)),
}
FAULTY = {
    "chats whose end is the pad token": (
        lambda: loader_of(without("labels", chat), DataCollatorForLanguageModeling(tok("chat"), mlm=False)),
        "ignored_ends",
        [],
        True,
    ),
    "texts without an end": (
        lambda: loader_of(plain("gpt"), DataCollatorForLanguageModeling(tok("gpt"), mlm=False)),
        "missing_ends",
        [],
        False,
    ),
    "summaries without an end": (lambda: summaries("t5", add_special_tokens=False), "missing_ends", [], False),
    "padded labels": (
        lambda: loader_of(copied(plain("gpt", ended, **PADDED)), seq2seq("gpt")),
        "learnt_padding",
        [],
        True,
    ),
    "padded summaries": (lambda: summaries("roberta", **PADDED), "learnt_padding", [], True),
    "a mask of ones": (
        lambda: loader_of(without("attention_mask", plain("bert", **PADDED)), DataCollatorWithPadding(tok("bert"))),
        "wrong_attention_mask",
        [],
        True,
    ),
    "flattening without positions": (
        lambda: loader_of(chat, DataCollatorWithFlattening(return_position_ids=False)),
        "unbroken_positions",
        [],
        False,
    ),
    "the user's turns": (lambda: loader_of(lambda i: chat(i, 2, "user"), seq2seq("chat")), "learnt_prompts", [], False),
    "the answer alone as labels": (
        lambda: loader_of(
            lambda i: plain("gpt", **PADDED)(i) | {"labels": (tok("gpt")(ended(i + 1)).input_ids + [-100] * 64)[:64]},
            seq2seq("gpt"),
        ),
        "differing_labels",
        [],
        False,
    ),
    "tags behind the start token": (
        lambda: tagged("bert", lambda tags, _: [-100, *tags]),
        "tags_on_subwords",
        [],
        False,
    ),
    "tags filled up": (
        lambda: tagged("bert", lambda tags, words: (tags + [0] * 40)[: len(words)]),
        "tags_on_subwords",
        [],
        False,
    ),
    "a second start token": (
        lambda: reviews("roberta", lambda i: "<s>" * (i == 6) + said(i)),
        "doubled_special_tokens",
        [6],
        False,
    ),
    "a second end of the target": (
        lambda: summaries("t5", lambda i: said(i) + "</s>"),
        "doubled_special_tokens",
        [],
        False,
    ),
    "another model's template": (
        lambda: reviews("gpt", lambda i: tok("chat").apply_chat_template(turns(i), tokenize=False)),
        "split_markers",
        [],
        False,
    ),
    "split special tokens": (
        lambda: reviews("chat", lambda i: f"<|im_start|>user\n{said(i)}<|im_end|>", split_special_tokens=True),
        "split_markers",
        [],
        False,
    ),
    "targets in another script": (
        lambda: summaries("t5", lambda i: "苍鹭 在 河口 旁边 等待" if i == 9 else said(i)),
        "unknown_tokens",
        [9],
        True,
    ),
    "another tokenizer's ids": (
        lambda: loader_of(
            lambda i: {"input_ids": tok("gpt" if i == 4 else "bert")(ended(i) if i == 4 else said(i)).input_ids},
            DataCollatorWithPadding(tok("bert")),
        ),
        "outside_vocabulary",
        [4],
        True,
    ),
}


@pytest.mark.parametrize("make", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_loader_is_quiet(make):
    assert [each.headline for each in diagnose(make()).findings if each.check != "ignored_labels"] == []


@pytest.mark.parametrize(("make", "check", "culprits", "repairs"), FAULTY.values(), ids=FAULTY)
def test_a_fault_gives_one_finding(make, check, culprits, repairs):
    report = diagnose(make())
    assert [(each.check, each.severity, each.indices) for each in report.findings] == [(check, "warning", culprits)]
    assert (report.findings[0].repair is not None) == repairs
    if repairs:
        assert diagnose(report.fix(quiet=True)).findings == []


def test_a_tokenizer_is_opened_from_a_folder_and_never_downloaded(tmp_path):
    loader = loader_of(plain("bert", **PADDED), default_data_collator)
    tok("bert").save_pretrained(tmp_path)
    assert f"⟨[CLS]⟩ {said(3)}⟨[SEP]⟩[padding: " in repr(diagnose(loader, tokenizer=tmp_path).decode(3))
    assert said(3) in repr(diagnose(loader, tokenizer=tok("bert").backend_tokenizer).decode(3))
    with pytest.raises(ValueError, match="downloads nothing"):
        diagnose(loader, tokenizer="no-such-tokenizer")


def tiny_model(tokenizer, size=None):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=size or len(tokenizer), **sizes))


def settings(tmp_path):
    return {"output_dir": tmp_path, "use_cpu": True, "bf16": False, "report_to": [], "per_device_train_batch_size": 4}


def test_a_trainer_says_what_its_model_does(tmp_path):
    def trainer_of(make, size=None):
        arguments, tokenizer = transformers.TrainingArguments(**settings(tmp_path)), tok("chat")
        rows = [*map(make, range(SIZE))]
        return transformers.Trainer(tiny_model(tokenizer, size), arguments, seq2seq("chat"), rows)

    trainer = trainer_of(chat)
    state = torch.get_rng_state()
    assert diagnose(trainer).findings == []
    assert torch.equal(state, torch.get_rng_state()) and not trainer.accelerator._dataloaders
    shifted = trainer_of(lambda i: {"input_ids": chat(i)["input_ids"][:-1], "labels": chat(i)["labels"][1:]})
    assert [(each.check, each.severity) for each in diagnose(shifted).findings] == [("shifted_labels", "warning")]
    assert "resize_token_embeddings" in diagnose(trainer_of(chat, 1000)).findings[0].remedy


def trl_trainer(kind, make, tmp_path, name="chat", **options):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    tokenizer, rows = copy.deepcopy(tok(name)), datasets.Dataset.from_list([*map(make, range(SIZE))])
    arguments = getattr(trl, f"{kind}Config")(**settings(tmp_path), **options)
    more = {"ref_model": tiny_model(tokenizer)} if kind == "DPO" else {}
    trainer = getattr(trl, f"{kind}Trainer")
    return trainer(tiny_model(tokenizer), args=arguments, train_dataset=rows, processing_class=tokenizer, **more)


def completion(i):
    return {"prompt": turns(i)[:1], "completion": turns(i)[1:]}


def preference(i, shared=""):
    chosen, rejected = ([{"role": "assistant", "content": shared + said(i + seed)}] for seed in (200, 300))
    return {"prompt": turns(i)[:1], "chosen": chosen, "rejected": rejected}


RUNS = {
    "messages": ("SFT", lambda i: {"messages": turns(i, 1 + i % 2)}, {}),
    "completions": ("SFT", completion, {}),
    "packed completions": ("SFT", completion, {"packing": True, "max_length": 200}),
    "wrapped completions": ("SFT", completion, {"packing": True, "packing_strategy": "wrapped", "max_length": 100}),
    "packed texts": ("SFT", lambda i: {"text": said(i, 20)}, {"name": "gpt", "packing": True, "max_length": 96}),
    "texts without padding": (
        "SFT",
        lambda i: {"text": said(i)},
        {"name": "gpt", "padding_free": True, "max_length": None},
    ),
    "preferences": ("DPO", preference, {}),
}


@pytest.mark.parametrize(("kind", "make", "options"), RUNS.values(), ids=RUNS)
def test_a_healthy_run_of_trl_is_quiet(kind, make, options, tmp_path):
    trainer = trl_trainer(kind, make, tmp_path, **options)
    for target in trainer, trainer.get_train_dataloader():
        report = diagnose(target)
        assert [each.headline for each in report.findings if each.severity != "note"] == []
    assert "[target: " in repr(report.decode(0))


def test_answers_that_differ_only_behind_the_limit(tmp_path):
    trainer = trl_trainer("DPO", lambda i: preference(i, said(0, 90) * (i == 11)), tmp_path, max_length=128)
    report = nbh.diagnose(trainer, progress=False)
    assert [(each.check, each.indices) for each in report.findings] == [("same_answers", [11])]
    assert "which drops" in report.findings[0].message and "rejected: [ignored: " in repr(report)
    assert sum(len(batch["input_ids"]) for batch in report.fix(quiet=True)) == 2 * (SIZE - 1)
