"""The headings of a pipeline's --help, from the `Params` class that declares each flag."""

from shardsmith.core.params import Option, Params, options_of

_OWN = "what to build"

# The most used come first. Classes go by name, since importing them all would slow every command.
TOPICS = {
    "who gets what": ("PartitionParams",),
    "the output": ("OutputParams",),
    "what to take": ("SelectionParams", "SubsetParams", "ClassParams"),
    _OWN: (),
    "holdouts": ("HoldoutParams",),
    "reading the source": ("BuildParams", "IndexParams", "AnySourceParams", "DownloadParams"),
}


def by_topic(params: type[Params]) -> dict[str, list[Option]]:
    """Every option of ``params``, under the headings that have any."""
    topic_of = {name: topic for topic, names in TOPICS.items() for name in names}
    bases = [base for base in params.__mro__ if issubclass(base, Params)]
    # A subclass may declare a flag again, with another default: the base furthest up has the say.
    places = {each.name: place for place, base in enumerate(bases) for each in options_of(base)}
    topics: dict[str, list[Option]] = {topic: [] for topic in TOPICS}
    for each in sorted(options_of(params), key=lambda each: places[each.name]):
        topics[topic_of.get(bases[places[each.name]].__name__, _OWN)].append(each)
    return {topic: options for topic, options in topics.items() if options}
