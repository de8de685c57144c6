# Written by step generate github --fleet. Write it again when the waves or the contexts change.
# It needs the secret KUBECONFIG, with a context for each cluster. To resume, run all its jobs again.
name: Upgrade the fleet of default
on:
  workflow_dispatch:
    inputs:
      to:
        description: The version to reach. It is needed unless a package gives it.
      revision:
        description: The revision of the source, when it is not a tag.
      package:
        description: A package to take the tree from, with its digest after an @.
      through:
        description: Upgrade to every release of the tree on the way.
        type: boolean
permissions:
  contents: read
concurrency: step-fleet-default
jobs:
  wave-1:
    name: "canary: ${{ matrix.context }}"
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        context:
          - "staging"
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action member
          context: ${{ matrix.context }}
          wait: 5m
      - name: Undo what is left in effect
        if: failure() || cancelled()
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: undo
          args: action
          context: ${{ matrix.context }}
          owed: true
  gate-2:
    name: gate of eu
    needs: wave-1
    if: ${{ !cancelled() && needs.wave-1.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action gate eu
          wait: 1h10m0s
  wave-2:
    name: "eu: ${{ matrix.context }}"
    needs: gate-2
    if: ${{ !cancelled() && needs.gate-2.result == 'success' }}
    strategy:
      fail-fast: false
      max-parallel: 2
      matrix:
        context:
          - "eu-1"
          - "eu-2"
          - "eu-3"
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action member
          context: ${{ matrix.context }}
          wait: 5m
      - name: Undo what is left in effect
        if: failure() || cancelled()
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: undo
          args: action
          context: ${{ matrix.context }}
          owed: true
  gate-3:
    name: gate of us
    needs: wave-2
    if: ${{ !cancelled() && needs.wave-2.result != 'skipped' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action gate us
          wait: 1h10m0s
  wave-3:
    name: "us: ${{ matrix.context }}"
    needs: gate-3
    if: ${{ !cancelled() && needs.gate-3.result == 'success' }}
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        context:
          - "us-1"
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action member
          context: ${{ matrix.context }}
          wait: 5m
      - name: Undo what is left in effect
        if: failure() || cancelled()
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: undo
          args: action
          context: ${{ matrix.context }}
          owed: true
  status:
    needs: wave-3
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Run step
        uses: docker://registry.example.com/step:v0.1.0
        with:
          kubeconfig: ${{ secrets.KUBECONFIG }}
          package: ${{ inputs.package }}
          command: fleet
          to: ${{ inputs.to }}
          revision: ${{ inputs.revision }}
          through: ${{ inputs.through }}
          args: action status
