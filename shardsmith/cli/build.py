"""Every command that runs a pipeline: shardsmith NAME SOURCE OUT."""

import argparse

from shardsmith.cli.flags import add_examples, add_flags, by_topic, spellings
from shardsmith.core.errors import UsageError
from shardsmith.core.params import REQUIRED, Option, options_of
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.build import build
from shardsmith.pipelines.registry import pipeline_named

# How the scripts that these commands replace spell OUT.
_OUT_FLAGS = {"face": "output_dir", "cifar": "output"}

_EXAMPLES = {
    "face": ("ms1m out --identities 100 --clients 10", "ms1m out --preset federated"),
    "cifar": (
        "cifar out --clients 20",
        "out --download cifar10 --partition dirichlet --alpha 0.5",
    ),
    "imagenet": ("tfrecords out --classes imagenet100", "tfrecords out --num-classes 10"),
    "imagefolder": ("imagenet out --num-classes 10 --size 128",),
    "segmentation": ("images out --masks masks --size 256", "CelebAMask-HQ out --official-split"),
    "split": (
        "photos out --clients 8 --partition dirichlet --alpha 0.3",
        "photos out --clients 8 --val 0.1 --format huggingface",
        "photos out --partition natural --by site --metadata sites.csv",
        "photos out --format webdataset --dry-run",
    ),
    "sweep": (
        "photos out --alpha 0.1,0.5,1 --seed 0,1,2 --clients 10,20",
        "photos out --partition iid,dirichlet --balance false,true --clients 10",
        "photos out --partition natural --by site,camera --metadata sites.csv",
        "photos out --clients 10 --folds 5 --format webdataset",
    ),
}


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    source = _source_option(command)
    parser.usage = f"%(prog)s {'SOURCE' if source.default is REQUIRED else '[SOURCE]'} OUT [flags]"
    add_examples(parser, *_EXAMPLES.get(command, ["SOURCE OUT"]))
    parser.add_argument("first", nargs="?", metavar="SOURCE", help=source.help)
    parser.add_argument("second", nargs="?", metavar="OUT", help="the folder to write")
    hidden = {
        "source": source.aliases,
        "out": (_OUT_FLAGS[command],) if command in _OUT_FLAGS else (),
    }
    for name, aliases in hidden.items():
        parser.add_argument(*spellings(name, *aliases), dest=name, help=argparse.SUPPRESS)
    for topic, options in by_topic(pipeline_named(command).params).items():
        add_flags(parser, topic, (each for each in options if each is not source))
    add_flags(parser, "how to run", options_of(BuildRuntime))


def run(command: str, arguments: argparse.Namespace) -> int:
    options = vars(arguments)
    paths = [path for path in (options.pop("first"), options.pop("second")) if path is not None]
    source, out = options.pop("source"), options.pop("out")
    needs_source = _source_option(command).default is REQUIRED
    if source is None and paths and (needs_source or out is not None or len(paths) == 2):
        source = paths.pop(0)
    if out is None and paths:
        out = paths.pop(0)
    if paths:
        raise UsageError(f"{paths[0]} is one path too many: give one SOURCE and one OUT.")
    if out is None:
        raise UsageError(f"a path is missing. Run: shardsmith {command} SOURCE OUT")
    print(build(pipeline_named(command), source, out, options))
    return 0


def _source_option(command: str) -> Option:
    return next(o for o in options_of(pipeline_named(command).params) if o.name == "source")
