#!/bin/sh
# Rebuild the worked example from its chip and its drawn stage. Every measurement in it is simulated.
set -eu
cd "$(dirname "$0")"
measure() { pqcn virtual-lab chip.json "$1" -o "$2" --seed 5 --overwrite; }
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

pqcn heaters probes chip.json -o "$scratch/heaters.csv"
measure "$scratch/heaters.csv" heaters.csv
pqcn calibrate chip.json heaters.csv -o calibrated.json --overwrite > result.txt
pqcn settings calibrated.json iris -o "$scratch/rows.csv"
measure "$scratch/rows.csv" rows.csv
pqcn predict calibrated.json rows.csv -o labels.csv --overwrite >> result.txt

# The same array behind facets, with inputs that the lab sets itself.
pqcn probes chip.json -o probes.csv --overwrite
measure probes.csv measured.csv
