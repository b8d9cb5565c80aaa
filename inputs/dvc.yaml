# Written by `make shards` from params.yaml. Commit it, and do not edit it.
stages:
  declared:
    desc: Stop unless this file knows every variant and path of params.yaml
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.declared
    params:
      - face
      - cifar
      - imagenet
      - imagefolder
      - segmentation
      - split
      - sweep
    outs:
      - data/work/declared.txt:
          persist: true
  sample:
    desc: Generate small sources in the real formats
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.sample
    deps:
      - stages/sample.py
      - requirements/pillow.txt
    params:
      - stages/versions.yaml:
          - sample
    outs:
      - data/sample:
          persist: true
  scan_face_pretrain:
    desc: Fingerprint the inputs
    meta:
      variant: face.pretrain
      named:
        - data/sample/faces
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan face pretrain
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/faces
    params:
      - face.pretrain
      - stages/versions.yaml:
          - face
          - work
    outs:
      - data/work/face/pretrain/fingerprint.json:
          persist: true
      - data/work/face/pretrain/selection.json:
          persist: true
      - data/work/face/pretrain/parameters.json:
          persist: true
  scan_cifar_default:
    desc: Fingerprint the inputs
    meta:
      variant: cifar.default
      named:
        - data/sample/cifar
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan cifar default
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/cifar
    params:
      - cifar.default
      - stages/versions.yaml:
          - cifar
          - work
    outs:
      - data/work/cifar/default/fingerprint.json:
          persist: true
      - data/work/cifar/default/selection.json:
          persist: true
      - data/work/cifar/default/parameters.json:
          persist: true
  scan_imagenet_default:
    desc: Fingerprint the inputs
    meta:
      variant: imagenet.default
      named:
        - data/sample/imagenet
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan imagenet default
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/imagenet
    params:
      - imagenet.default
      - stages/versions.yaml:
          - imagenet
          - work
    outs:
      - data/work/imagenet/default/fingerprint.json:
          persist: true
      - data/work/imagenet/default/selection.json:
          persist: true
      - data/work/imagenet/default/parameters.json:
          persist: true
  scan_imagefolder_default:
    desc: Fingerprint the inputs
    meta:
      variant: imagefolder.default
      named:
        - data/sample/photos
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan imagefolder default
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/photos
    params:
      - imagefolder.default
      - stages/versions.yaml:
          - imagefolder
          - work
    outs:
      - data/work/imagefolder/default/fingerprint.json:
          persist: true
      - data/work/imagefolder/default/selection.json:
          persist: true
      - data/work/imagefolder/default/parameters.json:
          persist: true
  scan_segmentation_default:
    desc: Fingerprint the inputs
    meta:
      variant: segmentation.default
      named:
        - data/sample/segmentation/images
        - data/sample/segmentation/masks
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan segmentation default
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/segmentation/images
      - data/sample/segmentation/masks
    params:
      - segmentation.default
      - stages/versions.yaml:
          - segmentation
          - work
    outs:
      - data/work/segmentation/default/fingerprint.json:
          persist: true
      - data/work/segmentation/default/selection.json:
          persist: true
      - data/work/segmentation/default/parameters.json:
          persist: true
  scan_split_dirichlet:
    desc: Fingerprint the inputs
    meta:
      variant: split.dirichlet
      named:
        - data/sample/photos
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan split dirichlet
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/photos
    params:
      - split.dirichlet
      - stages/versions.yaml:
          - split
          - work
    outs:
      - data/work/split/dirichlet/fingerprint.json:
          persist: true
      - data/work/split/dirichlet/selection.json:
          persist: true
      - data/work/split/dirichlet/parameters.json:
          persist: true
  scan_split_parquet:
    desc: Fingerprint the inputs
    meta:
      variant: split.parquet
      named:
        - data/sample/photos
    wdir: ..
    cmd: env PATH=".venv/bin:$PATH" OPENBLAS_NUM_THREADS=1 python -m stages.scan split parquet
    deps:
      - data/work/declared.txt
      - stages/scan.py
      - data/sample/photos
    params:
      - split.parquet
      - stages/versions.yaml:
          - split
          - work
    outs:
      - data/work/split/parquet/fingerprint.json:
          persist: true
      - data/work/split/parquet/selection.json:
          persist: true
      - data/work/split/parquet/parameters.json:
          persist: true
