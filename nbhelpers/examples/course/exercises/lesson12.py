"""What a language model's loss sees."""

from random import Random
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import Grader, as_lists, as_pair, as_tensor, equals, require

END, IGNORED = 0, -100


class MakeLabels(FunctionExercise):
    takeaway = "The place tells padding from an end token. The id cannot."
    keeps_inputs = True

    def solution(self, ids: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return ids.masked_fill(torch.arange(ids.shape[1]) >= lengths[:, None], IGNORED)

    def draw(self, random: Random, size: int) -> Inputs:
        def text() -> torch.Tensor:
            turns = [
                [*integers(random, 1, 9, random.randint(1, size)).tolist(), END] for _ in range(random.randint(1, 2))
            ]
            tokens = [token for turn in turns for token in turn]
            return torch.tensor(tokens[:-1] if random.random() < 0.2 else tokens)  # truncation took its end token

        texts = [text() for _ in range(random.randint(2, 2 + size // 3))]
        return {"ids": pad_sequence(texts, batch_first=True), "lengths": torch.tensor([len(each) for each in texts])}

    def judge(self, got: Any, wanted: torch.Tensor, ids: torch.Tensor, lengths: torch.Tensor) -> None:
        require(as_tensor(got).shape == ids.shape, "The labels have the shape of the ids. The loss does the shifting.")
        require(got.dtype == ids.dtype, f"The labels became {got.dtype}. The loss needs the dtype of the ids.")
        real = wanted != IGNORED
        require(
            (got[real & (ids == END)] != IGNORED).all(), "It hides a real end token. Go by `lengths`, not by the id."
        )
        require((got[real] == ids[real]).all(), "A real token's label is its own id.")
        require((got[~real] == IGNORED).all(), "Some padding is a target. From a row's length on, every label is -100.")


class MakeSample(FunctionExercise):
    takeaway = "However long the prompt, the model learns the whole answer, and to stop."

    def solution(self, prompt: list[int], answer: list[int], limit: int) -> tuple[list[int], list[int]]:
        targets = [*answer, END]
        return (prompt + targets)[-limit:], ([IGNORED] * len(prompt) + targets)[-limit:]

    def draw(self, random: Random, size: int) -> Inputs:
        prompt, answer = (integers(random, 1, 9, random.randint(1, 1 + size)).tolist() for _ in range(2))
        return {"prompt": prompt, "answer": answer, "limit": len(answer) + 1 + random.randint(1, len(prompt) + 3)}

    def judge(self, got: Any, wanted: Any, prompt: list[int], answer: list[int], limit: int) -> None:
        ids, labels = as_pair(as_lists(got), "Return two lists: ids and labels.")
        require(isinstance(ids, list) and isinstance(labels, list), "Return two lists: ids and labels.")
        targets = [*answer, END]
        require(len(ids) == len(labels), "Each token needs one label, so the two lists have one length.")
        require(ids[-len(targets) :] == targets, "The ids should end with the whole answer and the end token.")
        require(len(ids) <= limit, "There are more tokens than the limit. The end token counts too.")
        require(ids == wanted[0], "Keep as much of the prompt's end as fits.")
        require(labels[-len(targets) :] == targets, "The answer and the end token are their own labels, unshifted.")
        require(labels == wanted[1], "The prompt is no target. Its labels are -100.")


GRADERS: dict[str, Grader] = {
    "12.1": equals(
        8,
        "Each real token but a text's first is predicted once.",
        "Count the labels that are not -100, in `labels[:, 1:]`.",
        (10, "Those are all the real tokens. Is a text's first token predicted?"),
        (9, "Each of the two texts has a first token."),
        (12, "That includes the padding, which is hidden."),
        (14, "Those are all the cells. Padding and first tokens are not scored."),
        (6, "With `hide_padding`, the end tokens are targets too."),
    ),
    "12.2": MakeLabels(),
    "12.3": MakeSample(),
}
