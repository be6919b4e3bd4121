#!/bin/sh
# Start a container in one of compose.yaml's roles, making at its first start what it keeps from then on.
# The file that marks a step as done is moved into place last, so a start that is killed is simply done again.
set -eu
umask 077

make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500 -subj /CN=broker \
        -addext subjectAltName=DNS:broker -addext keyUsage=digitalSignature,keyCertSign \
        -keyout /state/key.pem -out /login/broker.pem
}

# Takes a user, the file for its hashed password, and the file for its URL.
make_login() {
    password=$(openssl rand -hex 16)
    echo "$1:$password" >"$2"
    mosquitto_passwd -U "$2"
    echo "mqtts://$1:$password@broker" >/login/draft
    mv /login/draft "$3"
}

# So many simulated thermometers, each with a reading of its own.
make_readings() {
    python3 -c '
import random, sys
print("temperature", *(f"{random.gauss(21, 4):.2f}" for _ in range(int(sys.argv[1]))), sep="\n")' "$1" >/state/draft
    mv /state/draft /state/readings.csv
}

# The devices' budgets renew as quickly as that of survey.toml.
role=$1
shift
case $role in
broker)
    if [ ! -e /login/url ]; then
        make_certificate
        make_login fewbits /state/passwords /login/url # For devices.
    fi
    [ -e /login/referee-url ] || make_login referee /state/referee-password /login/referee-url
    cat /state/passwords /state/referee-password >/tmp/passwords
    exec mosquitto -c /opt/fewbits/mosquitto.conf
    ;;
referee)
    FEWBITS_BROKER=$(cat /login/referee-url)
    FEWBITS_ADVERTISE_BROKER=$(cat /login/url)
    export FEWBITS_BROKER FEWBITS_ADVERTISE_BROKER # Unlike flags, they stay out of the list of processes.
    exec fewbits referee --state /state --listen 0.0.0.0:7463 --advertise referee:7463 --broker-ca /login/broker.pem \
        --udp 0.0.0.0:7464 --http 0.0.0.0:7465 "$@"
    ;;
credentials)
    for holder in invite analyst; do
        cp "/state/$holder.toml" "/$holder/draft"
        mv "/$holder/draft" "/$holder/$holder.toml"
    done
    [ -e /invite/invite.json ] ||
        fewbits invite issue --devices 100000 --out /invite/invite.json --referee /state/analyst.toml
    ;;
device)
    [ -e /state/readings.csv ] || make_readings 1
    exec fewbits device --referee /invite/invite.toml --state /state --per 20s \
        --value-command "temperature=tail -n 1 /state/readings.csv" "$@"
    ;;
packet-device)
    [ -e /state/readings.csv ] || make_readings 1
    exec python3 /opt/fewbits/packet_device.py "$@"
    ;;
fleet)
    [ -e /state/readings.csv ] || make_readings "$FLEET_SIZE"
    exec fewbits fleet --referee /invite/invite.toml --state /state --per 20s --data /state/readings.csv "$@"
    ;;
*)
    echo "there is no role '$role'; use broker, referee, credentials, device, packet-device or fleet" >&2
    exit 2
    ;;
esac
