%YAML 1.1
---
base: &base {a: 0x1f, b: [yes, ~, -1.5e3, 0755, 1_000], "c": 'it''s'}
more:
  <<: [*base, {d: !!str 1}]
  ? long key
  : - |
      kept
    - >-
      folded
    - "\u00e9\t"
...
---
- &s text
- *s
