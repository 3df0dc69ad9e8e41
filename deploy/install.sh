#!/bin/sh
# install.sh SOURCE_FOLDER VENV EXTRAS: what both targets of the Dockerfile run.
set -eu
python3.14 -m venv "$2"
"$2/bin/pip" install --quiet --no-cache-dir "$1[$3]"
"$2/bin/handwire" --help >/dev/null
