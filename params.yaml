# What `make shards` builds. Each section is a pipeline, and each name below it a variant, which is
# built into data/shards/PIPELINE/VARIANT. The keys are the flags of `shardsmith PIPELINE --help`,
# with underscores; one that is left out has its default. docs/ is shardsmith's manual.
#
#   Your own data:   change the lines marked YOUR DATA. The values here are sized for the sample;
#                    the published ones stand beside them, and are the defaults.
#   Another split:   copy a variant under a new name.
#   Turn one off:    write `cifar: {}`.

face:
  pretrain:
    source: data/sample/faces  # YOUR DATA: train.rec and train.idx, as in MS1M, or a folder for each person
    identities: 20             # FedFR: 6000
    clients: 4                 # 10; FedFR's own trainer needs 1
    min_images: 8              # 61
    max_images: 16             # 79
  # FedFR's other preset, with a probe set and a gallery: uncomment it to build it too.
  # federated:
  #   source: data/sample/faces  # YOUR DATA: the same folder
  #   preset: federated
  #   identities: 12             # FedFR: 4000
  #   clients: 4                 # 40
  #   min_images: 10             # 101
  #   max_images: 16             # 109
  #   probe_images: 4            # 40

cifar:
  default:
    source: data/sample/cifar  # YOUR DATA: CIFAR-10 or CIFAR-100, unpacked or as its archive
    # download: cifar10        # fetches it into source: make that data/raw/cifar
    clients: 4                 # Zeno++'s converter: 20; its own trainers need 1

imagenet:
  default:
    source: data/sample/imagenet  # YOUR DATA: ImageNet's TFRecords
    num_classes: 10               # 100; or `classes: imagenet100`
    train_shards: 4               # 128
    val_shards: 2                 # 16

imagefolder:
  default:
    source: data/sample/photos  # YOUR DATA: a folder with train/ and val/
    num_classes: 5              # IDC: 10 or 100 (default: all)
    size: 64                    # 224

segmentation:
  default:
    source: data/sample/segmentation/images  # YOUR DATA: the images, or CelebAMask-HQ's root
    masks: data/sample/segmentation/masks    # YOUR DATA: the masks; omit for CelebAMask-HQ
    size: 64                                 # 512
    val: 0.1                                 # 0.05
    max_per_file: 25                         # 3000

split:
  dirichlet:
    source: data/sample/photos  # YOUR DATA: any labelled images
    format: webdataset          # or recordio, tfrecord, array, folder, huggingface, pfllib, indices
    clients: 8
    partition: dirichlet        # docs/partitions.md shows every scheme
    alpha: 0.5                  # lower is more skewed
  parquet:
    source: data/sample/photos  # YOUR DATA: also a Hugging Face download; see docs/huggingface.md
    format: parquet             # ready for the Hub, with a config for each client
    clients: 4
    client_test: 0.2

# Partitions only, for many settings at once. To turn it on, remove {} and uncomment the rest.
sweep: {}
#   default:
#     source: data/sample/cifar  # YOUR DATA: any labelled images
#     alpha: [0.1, 0.5, 1]
#     seed: [0, 1]
#     clients: [10]
