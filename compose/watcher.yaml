# Puts the watcher in the simulator's place: docker compose -f compose.yaml -f watcher.yaml up
services:
  source:
    command: [watch]
    # The owner of the kubeconfig, so that the file can stay private.
    user: ${WATCHER_UID:?set it to the output of id -u}
    environment:
      PODLEDGER_CLUSTER: ${PODLEDGER_CLUSTER:-default}
      PODLEDGER_KUBECONFIG: /etc/podledger/kubeconfig
    volumes:
      - type: bind
        source: ${WATCHER_KUBECONFIG:?set it to the absolute path of a kubeconfig}
        target: /etc/podledger/kubeconfig
        read_only: true
