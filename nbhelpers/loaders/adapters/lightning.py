"""Lightning's CombinedLoader and data modules. Each has several loaders, which are diagnosed one by one."""

import copy
from typing import Any

from nbhelpers.loaders.adapters.base import Adapter
from nbhelpers.loaders.holders import items_in
from nbhelpers.loaders.resources import is_instance
from nbhelpers.process.randomness import preserved

_TRAINING = ".train_dataloader()"


class Lightning(Adapter):
    def members(self, target: Any) -> dict[str, Any]:
        if _is(target, "CombinedLoader"):
            return {f".flattened[{place}]": loader for place, loader in enumerate(target.flattened)}
        if not _is(target, "LightningDataModule"):
            return {}
        with preserved():  # `setup` often splits at random
            hooks = _loaders_of(target)
        return {
            name + ("" if key is None else f"[{key!r}]"): loader
            for name, made in hooks.items()
            for key, loader in items_in(made) or [(None, made)]
        }

    def with_member(self, target: Any, old: Any, new: Any, name: str) -> Any:
        if _is(target, "CombinedLoader"):
            result = copy.copy(target)
            result.flattened, result._iterator = [new if each is old else each for each in target.flattened], None
            return result
        if name != _TRAINING:
            raise ValueError(f"a data module makes its loaders anew. Repair `loader = module{name}` itself")
        return new

    def is_part_of_loop(self, wrapper: Any) -> bool:
        return type(wrapper).__module__.startswith(("lightning.pytorch.", "pytorch_lightning."))


def _is(target: Any, name: str) -> bool:
    return is_instance(target, "lightning", name) or is_instance(target, "pytorch_lightning", name)


def _loaders_of(module: Any) -> dict[str, Any]:
    """A module that has no datasets yet is set up as by `Trainer.fit`, but on a copy, and without `prepare_data`."""
    hooks = [name for name in ("train_dataloader", "val_dataloader") if _defines(module, name)]
    if not hooks:
        raise TypeError(f"This {type(module).__name__} has no train_dataloader(). Pass one of its loaders.")
    try:
        made = {f".{name}()": getattr(module, name)() for name in hooks}
        if all(getattr(loader, "dataset", True) is not None for loader in made.values()):
            return {name: loader for name, loader in made.items() if loader is not None}
    except Exception:  # if `setup` does not cure it, it is raised again below
        pass
    module = copy.copy(module)
    try:
        module.setup("fit")
        return {f".{name}()": loader for name in hooks if (loader := getattr(module, name)()) is not None}
    except Exception as error:
        error.add_note("nbhelpers: the data module made no loader. Call its prepare_data() and setup('fit') first.")
        raise


def _defines(module: Any, hook: str) -> bool:
    return not getattr(getattr(module, hook), "__qualname__", "").startswith("DataHooks.")
