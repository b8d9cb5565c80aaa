"""A split fed to Flower: a server, and a client for each shard, talking over the loopback.

python examples/flower_clients.py [DATASET]

In a Flower app, `client_fn` returns `Client(path, context.node_config["partition-id"])`.
"""

import os
import socket
import sys
import threading
from typing import Any

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # Flower reads this as it is imported
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112

import flwr
import torch
from torch_fedavg import DEFAULT, ROUNDS, TRANSFORM, accuracy, client_count, new_model, train

from shardsmith.readers.torch import ShardDataset


def weights_of(model: torch.nn.Module) -> list[Any]:
    return [value.numpy() for value in model.state_dict().values()]


def with_weights(model: torch.nn.Module, weights: list[Any]) -> torch.nn.Module:
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, weights), strict=True)))
    return model


class Client(flwr.client.NumPyClient):
    def __init__(self, path: str, partition_id: int) -> None:
        self.data = ShardDataset(path, "train", partition_id, TRANSFORM)
        self.model = new_model(self.data.nclass)  # the same on a client that lacks a class

    def fit(self, parameters: list[Any], config: dict[str, Any]) -> tuple[list[Any], int, Any]:
        train(with_weights(self.model, parameters), self.data, config["round"])
        return weights_of(self.model), len(self.data), {}


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def main(path: str = DEFAULT) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    val = ShardDataset(path, "val", transform=TRANSFORM)
    model, count, address = new_model(val.nclass), client_count(path), free_address()

    def evaluate(number: int, weights: list[Any], _: Any) -> tuple[float, dict[str, float]]:
        if number == 0:  # the server is now listening
            for partition_id in range(count):
                client = Client(path, partition_id).to_client()
                settings = {"server_address": address, "client": client}
                threading.Thread(target=flwr.client.start_client, kwargs=settings).start()
        score = accuracy(with_weights(model, weights), val)
        return 1 - score, {"accuracy": score}

    strategy = flwr.server.strategy.FedAvg(
        min_fit_clients=count,
        min_available_clients=count,
        fraction_evaluate=0,
        accept_failures=False,
        evaluate_fn=evaluate,
        on_fit_config_fn=lambda number: {"round": number},
        initial_parameters=flwr.common.ndarrays_to_parameters(weights_of(model)),
    )
    config = flwr.server.ServerConfig(num_rounds=ROUNDS)
    history = flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    _, score = history.metrics_centralized["accuracy"][-1]
    print(f"{count} clients, {ROUNDS} rounds: accuracy {score:.0%}, chance {1 / val.nclass:.0%}")
    assert score > 4 / val.nclass, "the model should end well above chance"


if __name__ == "__main__":
    main(*sys.argv[1:])
