"""Pair scans with their mask files by name."""

from collections import Counter, defaultdict
from pathlib import Path

from nbhelpers.ct.names import Key, aliases, is_mask_name, key_of, subject_of


def split_masks(paths: list[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """Tell the scans from the masks among them. Names such as `seg` count only if at least one fits a scan."""
    named = [path for path in paths if is_mask_name(_key(path, root))]
    others = [path for path in paths if not is_mask_name(_key(path, root))]
    return (others, named) if any(pair_masks(others, root, named, root)) else (paths, [])


def pair_masks(scans: list[Path], root: Path, masks: list[Path], mask_root: Path) -> list[list[Path]]:
    """For each scan, the masks that fit its name best."""
    by_subject = defaultdict(list)
    for mask in masks:
        by_subject[subject_of(_key(mask, mask_root))].append(mask)
    subjects = [subject_of(_key(scan, root)) for scan in scans]
    users = Counter(alias for subject in subjects for alias in set(aliases(subject)))
    pairs = []
    for subject in subjects:
        # A mask may be named after a part of the path, if no other scan's path has that part.
        names = [subject, *(alias for alias in aliases(subject) if users[alias] == 1)]
        pairs.append(next((by_subject[name] for name in names if name in by_subject), []))
    return pairs


def _key(path: Path, root: Path) -> Key:
    return key_of(path.name if path == root else path.relative_to(root))
