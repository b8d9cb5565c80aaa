"""A Flower app: federated averaging over what `shardsmith split --format huggingface` wrote.

It needs only `datasets` and NumPy. The model is a softmax regression on small copies of the
images: put your own in `features`, `train` and `evaluate`.
"""

import numpy as np
from datasets import ClassLabel, Dataset, Image, load_from_disk
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

SIDE = 12
STEPS = 100
RATE = 1.0

client = ClientApp()
server = ServerApp()


def column(split: Dataset, kind: type) -> str:
    """Columns keep the source's names, such as img and character."""
    return next(name for name, each in split.features.items() if isinstance(each, kind))


def features(split: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A row of numbers for each image, and the labels."""
    small = [image.convert("RGB").resize((SIDE, SIDE)) for image in split[column(split, Image)]]
    pixels = np.array(small, np.float32).reshape(len(small), -1) / 127.5 - 1
    inputs = np.column_stack([pixels / SIDE, np.ones(len(small))])
    return inputs, np.array(split[column(split, ClassLabel)])


@client.train()
def train(message: Message, context: Context) -> Message:
    # A node names its own folder. In Flower's simulation it has only a number.
    node = context.node_config
    folder = node.get("data") or f"{context.run_config['data']}/client_{node['partition-id']:04d}"
    inputs, labels = features(load_from_disk(folder)["train"])
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    for _ in range(STEPS):
        scores = inputs @ weights
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(labels)), labels] -= 1
        weights = weights - RATE * inputs.T @ errors / len(labels)
    metrics = MetricRecord({"num-examples": len(labels)})
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics})
    return Message(content, reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    shared = load_from_disk(config["data"])  # the splits that belong to no client
    held_out = shared["validation" if "validation" in shared else "test"]
    classes = held_out.features[column(held_out, ClassLabel)].num_classes
    inputs, labels = features(held_out)

    def evaluate(number: int, arrays: ArrayRecord) -> MetricRecord:
        (weights,) = arrays.to_numpy_ndarrays()
        accuracy = float(((inputs @ weights).argmax(axis=1) == labels).mean())
        print(f"round {number}: accuracy {accuracy:.0%}, chance {1 / classes:.0%}", flush=True)
        return MetricRecord({"accuracy": accuracy})

    nodes = config["nodes"]
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=nodes, min_available_nodes=nodes)
    start = ArrayRecord([np.zeros((inputs.shape[1], classes))])
    strategy.start(grid, start, config["rounds"], evaluate_fn=evaluate)
