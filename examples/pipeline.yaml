name: prepare
kind: batch
image_uri: debian:12-slim
entrypoint: seq 100 >$JOBDECK_OUTPUT_DIR/numbers.txt
---
name: train
kind: batch
image_uri: debian:12-slim
after: [prepare]
sweep: {size: [10, 50]}
entrypoint: head -n ${size} $JOBDECK_INPUT_DIR/prepare/numbers.txt >$JOBDECK_OUTPUT_DIR/model.txt
---
name: evaluate
kind: batch
image_uri: debian:12-slim
after: [train]
entrypoint: cd $JOBDECK_INPUT_DIR/train && wc -l */model.txt
---
name: alert
kind: batch
image_uri: debian:12-slim
after: {evaluate: failed}
entrypoint: echo "Something went wrong."
