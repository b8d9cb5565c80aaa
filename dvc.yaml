# The stages that `make shards` runs, once for each variant of params.yaml. Add your own at the end.
#
# A variant's first stage, its scan, is in the generated inputs/dvc.yaml, and has the raw data as its
# deps. It writes a fingerprint and the parameters to data/work, where the stages here pick them up.
#
# Stages depend on their scripts and on stages/versions.yaml, not on the library's files. Shard
# folders persist: a new dataset replaces the last good one only once it has been validated.

vars:
  # `env` works in any login shell. No stage does linear algebra, whose threads are slow to start.
  - run_stage: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m

stages:
  # --- face ---------------------------------------------------------------------------------------

  label_index:
    foreach: ${face}
    do:
      desc: List the identity of every image
      cmd: ${run_stage} stages.label_index ${key}
      deps:
        - stages/label_index.py
        - data/work/declared.txt
        - data/work/face/${key}/fingerprint.json
      params: &face [stages/versions.yaml: [face]]
      outs:
        - data/work/face/${key}/labels.npy
        - data/work/face/${key}/index.json

  select_ids:
    foreach: ${face}
    do:
      desc: Choose the identities
      cmd: ${run_stage} stages.select_ids ${key}
      deps:
        - stages/select_ids.py
        - data/work/face/${key}/labels.npy
        - data/work/face/${key}/index.json
        - data/work/face/${key}/selection.json
      params: *face
      outs:
        - data/work/face/${key}/identities.json

  client_split:
    foreach: ${face}
    do:
      desc: Write each client's RecordIO files
      cmd: ${run_stage} stages.client_split ${key}
      deps:
        - stages/client_split.py
        - data/work/face/${key}/fingerprint.json
        - data/work/face/${key}/parameters.json
        - data/work/face/${key}/identities.json
      params: *face
      outs:
        - data/shards/face/${key}: {persist: true}

  validate_face:
    foreach: ${face}
    do:
      cmd: ${run_stage} stages.validate face ${key}
      deps: [stages/validate.py, "data/shards/face/${key}"]
      params: ["face.${key}", &validation {stages/versions.yaml: [validation]}]
      outs:
        - data/work/validated/face/${key}/validation.json
        - data/work/validated/face/${key}/manifests.json
      metrics:
        - reports/face/${key}/metrics.json: &in_git {cache: false, persist: true}
      plots:
        - reports/face/${key}/clients.csv: &client_sizes
            {cache: false, persist: true, template: bar_horizontal, x: records, y: client,
             title: Training records}

  # --- cifar --------------------------------------------------------------------------------------

  cifar_pickles:
    foreach: ${cifar}
    do:
      desc: Write each worker's pickle
      cmd: ${run_stage} stages.cifar_pickles ${key}
      deps:
        - stages/cifar_pickles.py
        - data/work/declared.txt
        - data/work/cifar/${key}/fingerprint.json
        - data/work/cifar/${key}/parameters.json
      params: &cifar [stages/versions.yaml: [cifar]]
      outs:
        - data/shards/cifar/${key}: {persist: true}

  validate_cifar:
    foreach: ${cifar}
    do:
      cmd: ${run_stage} stages.validate cifar ${key}
      deps: [stages/validate.py, "data/shards/cifar/${key}"]
      params: ["cifar.${key}", *validation]
      outs:
        - data/work/validated/cifar/${key}/validation.json
        - data/work/validated/cifar/${key}/manifests.json
      metrics:
        - reports/cifar/${key}/metrics.json: *in_git
      plots:
        - reports/cifar/${key}/clients.csv: *client_sizes

  # --- imagenet -----------------------------------------------------------------------------------

  imagenet_index:
    foreach: ${imagenet}
    do:
      desc: List the label of every record
      cmd: ${run_stage} stages.imagenet_index ${key}
      deps:
        - stages/imagenet_index.py
        - data/work/declared.txt
        - data/work/imagenet/${key}/fingerprint.json
      params: &imagenet [stages/versions.yaml: [imagenet]]
      outs:
        - data/work/imagenet/${key}/labels.npy
        - data/work/imagenet/${key}/index.json

  select_classes:
    foreach: ${imagenet}
    do:
      desc: Choose the classes
      cmd: ${run_stage} stages.select_classes ${key}
      deps:
        - stages/select_classes.py
        - data/work/imagenet/${key}/labels.npy
        - data/work/imagenet/${key}/index.json
        - data/work/imagenet/${key}/selection.json
      params: *imagenet
      outs:
        - data/work/imagenet/${key}/classes.json

  imagenet_subset:
    foreach: ${imagenet}
    do:
      desc: Write the subset and its DALI indexes
      cmd: ${run_stage} stages.imagenet_subset ${key}
      deps:
        - stages/imagenet_subset.py
        - data/work/imagenet/${key}/fingerprint.json
        - data/work/imagenet/${key}/parameters.json
        - data/work/imagenet/${key}/classes.json
      params: *imagenet
      outs:
        - data/shards/imagenet/${key}: {persist: true}

  validate_imagenet:
    foreach: ${imagenet}
    do:
      cmd: ${run_stage} stages.validate imagenet ${key}
      deps: [stages/validate.py, "data/shards/imagenet/${key}"]
      params: ["imagenet.${key}", *validation]
      outs:
        - data/work/validated/imagenet/${key}/validation.json
        - data/work/validated/imagenet/${key}/manifests.json
      metrics:
        - reports/imagenet/${key}/metrics.json: *in_git
      plots:
        - reports/imagenet/${key}/clients.csv: *client_sizes

  # --- imagefolder --------------------------------------------------------------------------------

  image_cache:
    foreach: ${imagefolder}
    do:
      desc: Decode the chosen classes into arrays
      cmd: ${run_stage} stages.image_cache ${key}
      deps:
        - stages/image_cache.py
        - data/work/declared.txt
        - data/work/imagefolder/${key}/fingerprint.json
        - data/work/imagefolder/${key}/parameters.json
        - requirements/pillow.txt
      params: &imagefolder [stages/versions.yaml: [imagefolder]]
      outs:
        - data/shards/imagefolder/${key}: {persist: true}

  validate_imagefolder:
    foreach: ${imagefolder}
    do:
      cmd: ${run_stage} stages.validate imagefolder ${key}
      deps: [stages/validate.py, "data/shards/imagefolder/${key}"]
      params: ["imagefolder.${key}", *validation]
      outs:
        - data/work/validated/imagefolder/${key}/validation.json
        - data/work/validated/imagefolder/${key}/manifests.json
      metrics:
        - reports/imagefolder/${key}/metrics.json: *in_git
      plots:
        - reports/imagefolder/${key}/clients.csv: *client_sizes

  # --- segmentation -------------------------------------------------------------------------------

  tfrecord_pack:
    foreach: ${segmentation}
    do:
      desc: Pack the images and masks
      cmd: ${run_stage} stages.tfrecord_pack ${key}
      deps:
        - stages/tfrecord_pack.py
        - data/work/declared.txt
        - data/work/segmentation/${key}/fingerprint.json
        - data/work/segmentation/${key}/parameters.json
        - requirements/pillow.txt
      params: &segmentation [stages/versions.yaml: [segmentation]]
      outs:
        - data/shards/segmentation/${key}: {persist: true}

  validate_segmentation:
    foreach: ${segmentation}
    do:
      cmd: ${run_stage} stages.validate segmentation ${key}
      deps: [stages/validate.py, "data/shards/segmentation/${key}"]
      params: ["segmentation.${key}", *validation]
      outs:
        - data/work/validated/segmentation/${key}/validation.json
        - data/work/validated/segmentation/${key}/manifests.json
      metrics:
        - reports/segmentation/${key}/metrics.json: *in_git
      plots:
        - reports/segmentation/${key}/clients.csv: *client_sizes

  # --- split --------------------------------------------------------------------------------------

  split_index:
    foreach: ${split}
    do:
      desc: List the name and label of every sample
      cmd: ${run_stage} stages.split_index ${key}
      deps:
        - stages/split_index.py
        - data/work/declared.txt
        - data/work/split/${key}/fingerprint.json
      params: &split [stages/versions.yaml: [split]]
      outs:
        - data/work/split/${key}/labels.npy
        - data/work/split/${key}/index.json

  partition:
    foreach: ${split}
    do:
      desc: Decide where each sample goes
      cmd: ${run_stage} stages.partition ${key}
      deps:
        - stages/partition.py
        - data/work/split/${key}/labels.npy
        - data/work/split/${key}/index.json
        - data/work/split/${key}/selection.json
      params: *split
      outs:
        - data/work/split/${key}/partition.json

  write_shards:
    foreach: ${split}
    do:
      desc: Write the clients and holdouts
      cmd: ${run_stage} stages.write_shards ${key}
      deps:
        - stages/write_shards.py
        - data/work/split/${key}/fingerprint.json
        - data/work/split/${key}/parameters.json
        - data/work/split/${key}/partition.json
        - requirements/pillow.txt
      params: *split
      outs:
        - data/shards/split/${key}: {persist: true}

  validate_split:
    foreach: ${split}
    do:
      cmd: ${run_stage} stages.validate split ${key}
      deps: [stages/validate.py, "data/shards/split/${key}"]
      params: ["split.${key}", *validation]
      outs:
        - data/work/validated/split/${key}/validation.json
        - data/work/validated/split/${key}/manifests.json
      metrics:
        - reports/split/${key}/metrics.json: *in_git
      plots:
        - reports/split/${key}/clients.csv: *client_sizes

  # --- sweep --------------------------------------------------------------------------------------

  sweep:
    foreach: ${sweep}
    do:
      desc: Write a partition for each combination
      cmd: ${run_stage} stages.sweep ${key}
      deps:
        - stages/sweep.py
        - data/work/declared.txt
        - data/work/sweep/${key}/fingerprint.json
        - data/work/sweep/${key}/parameters.json
      params: &sweep [stages/versions.yaml: [sweep]]
      outs:
        - data/shards/sweep/${key}: {persist: true}

  validate_sweep:
    foreach: ${sweep}
    do:
      cmd: ${run_stage} stages.validate sweep ${key}
      deps: [stages/validate.py, "data/shards/sweep/${key}"]
      params: ["sweep.${key}", *validation]
      outs:
        - data/work/validated/sweep/${key}/validation.json
        - data/work/validated/sweep/${key}/manifests.json
      metrics:
        - reports/sweep/${key}/metrics.json: *in_git
      plots:
        - reports/sweep/${key}/clients.csv: *client_sizes

  # --- report -------------------------------------------------------------------------------------

  report:
    desc: Write one page about every dataset, and fail if an expectation is broken
    cmd: ${run_stage} stages.report
    deps: [stages/report.py, data/work/validated, requirements/pillow.txt]
    params: [stages/versions.yaml: [report]]
    outs: [data/report.html]

  # --- your own stages ----------------------------------------------------------------------------
