#!/bin/sh
# Rebuild the worked example. Every measurement in it is simulated.
set -eu
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

pqcn run iris -o "$scratch"
cp "$scratch/chip.json" chip.json
pqcn probes chip.json -o probes.csv --overwrite
pqcn virtual-lab chip.json probes.csv -o measured.csv --seed 5 --overwrite
pqcn calibrate chip.json measured.csv -o calibrated.json --overwrite > result.txt
