"""The answers to the mysteries."""

from dataclasses import dataclass
from typing import Any

from nbhelpers.examples.course.marking import Wrong, index_set, require

CAUSES = (
    "shape",
    "type",
    "load",
    "length",
    "values",
    "aliasing",
    "labels",
    "duplicates",
    "slow",
    "misplaced",
    "overlap",
    "unread",
    "leak",
    "columns",
    "healthy",
)


@dataclass(frozen=True)
class Mystery:
    cause: str
    culprits: tuple[int, ...]
    nudge: str
    explanation: str

    def __call__(self, answer: Any) -> str:
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[0], str)
        require(is_pair, 'Give a cause and a list of indices, like ("shape", [3, 14]). The list may be empty.')
        cause = answer[0].strip().lower()
        require(cause in CAUSES, f"The cause is one of these words: {', '.join(CAUSES)}.")
        require(cause == self.cause, f"That is not the cause. {self.nudge}")
        named, culprits = index_set(answer[1]), set(self.culprits)
        require(culprits or not named, "The cause is right, but no sample is more to blame than another.")
        if innocent := named - culprits:
            raise Wrong(f"The cause is right, but index {min(innocent)} of loader.dataset is not to blame.")
        require(
            named or not culprits,
            "The cause is right, but here particular samples are to blame. Read every one to find them.",
        )
        require(named == culprits, f"The cause is right, but you have {len(named)} of the {len(culprits)} culprits.")
        return self.explanation


MYSTERIES = {
    "M1": Mystery(
        "shape",
        (0, 77, 141),
        "Count the shapes over the whole dataset.",
        "Three photos are grey. One comes first, so the error made a healthy photo look odd.",
    ),
    "M2": Mystery(
        "type",
        (118,),
        "Every sample loads. Compare what each field holds.",
        "One label is None. It is index 118 of the whole, and index 18 of the second clinic.",
    ),
    "M3": Mystery(
        "load",
        (58, 301),
        "Does the error need a batch, or is one sample enough?",
        "A loop stops at the first bad line. Only reading every line finds the second.",
    ),
    "M4": Mystery(
        "length",
        (97, 98, 99),
        "Which indices fail, and do those samples exist?",
        "The dataset claims 100 rows and holds 97. Compute __len__ from the data.",
    ),
    "M5": Mystery(
        "values",
        (19, 20, 21, 200),
        "Shapes and types agree. What else can differ?",
        "Four photos run to 255 and the rest to 1.",
    ),
    "M6": Mystery(
        "load",
        (53,),
        "The dataset has the length that it claims. Read the samples of the first batch that never came.",
        "One sample raises StopIteration, which a for loop takes for the end of the data.",
    ),
    "M7": Mystery(
        "healthy",
        (),
        "Shapes must agree within a batch. Must they agree between batches?",
        "Each batch is padded to its own longest sentence, and comes with its lengths.",
    ),
    "M8": Mystery(
        "aliasing",
        (),
        "Read one sample twice, and keep a copy of the first reading.",
        "Each read halves the stored signal in place.",
    ),
    "M9": Mystery(
        "length",
        (),
        "The samples are fine. Which of them does the sampler ask for?",
        "The sampler wants a weight for each sample. Given one for each class, it draws only indices 0 and 1.",
    ),
    "M10": Mystery(
        "values",
        (7, 33, 34),
        "What number does air have in each scan?",
        "Three scans hold stored values, 1024 above Hounsfield units.",
    ),
    "M11": Mystery(
        "labels",
        (12, 47),
        "The loader runs. Which values does the loss refuse?",
        "Two masks hold 38, which the 255 hides from a look at the maximum.",
    ),
    "M12": Mystery(
        "duplicates",
        (4, 17, 62, 90),
        "Each sample is fine by itself. Compare them with each other.",
        "Two photos are there twice, with different labels.",
    ),
    "M13": Mystery(
        "slow",
        (21, 50),
        "The data is right. How long does each sample take?",
        "Two samples take a thousand times as long as the rest.",
    ),
    "M14": Mystery(
        "misplaced",
        (),
        "Read one sample several times. What changes, and what does not?",
        "A random crop moves the picture, and its box stays where it was.",
    ),
    "M15": Mystery(
        "labels",
        (14, 61, 62),
        "The ids are fine. What is the loss a mean of?",
        "Three prompts fill the limit of 32 tokens, so none of their answer is left.",
    ),
    "M16": Mystery(
        "unread",
        (),
        "Collect the rows that the four ranks get. How many are there, and how many different ones?",
        "The dataset takes a quarter of the rows, and the sampler a quarter of that.",
    ),
    "M17": Mystery(
        "leak",
        (5, 17, 26),
        "No two pictures are equal. Are any two of the same stone?",
        "Three validation pictures are training pictures, mirrored and darker.",
    ),
    "M18": Mystery(
        "labels",
        (31, 150, 208),
        "Every value is valid. Does each seed agree with the seeds that are most like it?",
        "Three seeds lie in the middle of another kind.",
    ),
    "M19": Mystery(
        "leak",
        (0, 1, 2, 3, 4),
        "No clip is in both splits. What else could the model recognise?",
        "The list was cut in the middle of one speaker's clips.",
    ),
    "M20": Mystery(
        "columns",
        (),
        "Every number is plausible. Compare the two splits one column at a time.",
        "Height and weight have changed places in the new table.",
    ),
}
