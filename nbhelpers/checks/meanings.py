"""torch's error messages in plain words."""

from nbhelpers.model.records import Fault

_SHAPES = "A batch is one tensor, so its samples must have one shape."
MEANINGS = {
    "stack expects each tensor to be equal size": f"{_SHAPES} The entries that torch names are positions in the "
    "batch, not dataset indices, and entry 0 may be the odd one.",
    "Sizes of tensors must match": f"{_SHAPES} The numbers are sizes on one axis, not indices.",
    "resize storage that is not resizable": f"{_SHAPES} This is how a mismatch shows inside a worker.",
    "each element in list of batch should be of equal size": "Lists and tuples are collated position by position, so "
    "they must have one length.",
    "batch must contain tensors, numpy arrays": "torch has no rule for collating this type.",
    "has no len()": "A sample is None, or a plain value, where the first of the batch is a tuple or a list.",
    "is not subscriptable": "A sample is None, or a plain value, where the first of the batch is a dict.",
    "Could not infer dtype": "A value is None or some other object, where the first of the batch is a number.",
    "must be real number, not": "A value is None or some other object, where the first of the batch is a float.",
    "expected Tensor as element": "A value is no tensor, where the first of the batch is one.",
    "has no attribute 'numel'": "A value is no tensor, where the first of the batch is one.",
    "stride in the given numpy array is negative": "A flipped numpy array is only a view that reads memory backwards, "
    "which a tensor cannot do.",
    "byte order different from the native": "The array is big-endian, and tensors hold only the machine's byte order.",
    "can't be cast to the desired output type": "In a worker the batch takes the first sample's dtype, and a later "
    "sample does not fit in it.",
    "Promotion for uint16": "torch does not mix uint16, uint32 or uint64 with other integer types.",
    "Overflow when unpacking long": "An integer is too large for int64.",
    "don't support automatic differentiation": "A worker cannot stack tensors that require grad.",
    "refusing to serialize non-leaf tensor": "A tensor that is attached to an autograd graph cannot leave a worker.",
    "Batches of sparse tensors": "torch's collate function does not stack sparse tensors.",
    "local object": "Workers that are not forked get the dataset by pickling, which needs functions that have a name "
    "in a module.",
    "exited unexpectedly": "A worker process died, from a crash or for lack of memory, or could not start.",
    "maximum recursion depth": "A sample contains itself, or is nested too deeply.",
}


def meaning_of(fault: Fault, collating: bool) -> str:
    """Empty for an error of the user's own code, whose words would mean something else."""
    if fault.kind == "crash":
        return "Native code failed, so there is no traceback. Without workers this takes the kernel with it."
    if fault.kind == "hang":
        return "The loop stands still here, with no error."
    if not collating:
        return ""
    if fault.type == "KeyError" and not fault.where:
        return "The first sample of the batch has this key, and a later one does not."
    return next((meaning for fragment, meaning in MEANINGS.items() if fragment in fault.message), "")
