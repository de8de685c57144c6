secretGenerator:
- name: address
  literals: ["host=${values.host}"]
