# Plans on a pull request, and upgrades on merge. "Re-run failed jobs" resumes.
name: upgrade
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: step-upgrade/step@main
        with:
          command: plan
          to: v1.1
          revision: ${{ github.sha }}
          # A pull request can change this file, so it gets credentials that can only read.
          kubeconfig: ${{ secrets.KUBECONFIG_READ_ONLY }}

  upgrade:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: production
    concurrency: {group: upgrade, cancel-in-progress: false}
    steps:
      - uses: actions/checkout@v5
      - uses: step-upgrade/step@main
        with:
          to: v1.1
          revision: ${{ github.sha }}
          wait: 10m
          kubeconfig: ${{ secrets.KUBECONFIG }}
