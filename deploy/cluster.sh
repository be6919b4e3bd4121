#!/usr/bin/env bash
# Start a cluster, run one study that needs every connected device in it and then a survey, and remove the cluster however that ends.
set -euo pipefail
compose=$(dirname "$0")/compose
devices=${DEVICES:-3}
export FLEET_SIZE=${FLEET_SIZE:-5000} COMPOSE_PROJECT_NAME=fewbits-$$-$RANDOM
if ! [[ $devices =~ ^[1-9][0-9]*$ && $FLEET_SIZE =~ ^[1-9][0-9]*$ ]]; then
    echo "DEVICES and FLEET_SIZE must be whole numbers from 1, as in: make cluster DEVICES=3 FLEET_SIZE=5000" >&2
    exit 2
fi
users=$((2 * (devices + FLEET_SIZE)))

remove() {
    status=$?
    trap '' INT TERM HUP
    if ((status > 0 && status < 128)); then "$compose" logs --tail 20 >&2 || true; fi
    # An interrupted `run` leaves a container that `down` alone may pass over.
    docker ps --quiet --filter "label=com.docker.compose.project=$COMPOSE_PROJECT_NAME" \
        --filter label=com.docker.compose.service=analyst | xargs -r docker rm --force >/dev/null || true
    # In a process group of its own it is out of reach of a second Ctrl-C. Its many lines would bury the result.
    set -m
    (said=$("$compose" down --volumes --remove-orphans --timeout 2 2>&1) || ! echo "$said" >&2) </dev/null &
    set +m
    wait $!
    echo "Removed the cluster $COMPOSE_PROJECT_NAME." >&2
    exit "$status"
}
trap remove EXIT
trap 'exit 130' INT TERM HUP

"$compose" up --detach --scale grpc-device="$devices" --scale mqtt-device="$devices"
"$compose" run --rm -T analyst study open --task quantile --column temperature --range 0 40 --epsilon 2 \
    --users "$users" </dev/null
echo "Asking $users thermometers for their median. Their readings are drawn around 21."
# A container that never comes up would keep the study waiting for ever.
"$compose" run --rm -T --entrypoint timeout analyst "${PATIENCE:-300}" \
    fewbits study result --wait --referee /analyst/analyst.toml </dev/null

printf '\nSurveying them every 5 seconds, for 20.\n'
"$compose" run --rm -T analyst survey open /opt/fewbits/survey.toml </dev/null >/dev/null
sleep 20
"$compose" run --rm -T analyst survey result </dev/null
