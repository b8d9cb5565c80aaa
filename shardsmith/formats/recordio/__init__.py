"""RecordIO sets, as MXNet, InsightFace and FedFR write them."""
