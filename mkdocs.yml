site_name: pocketrl
use_directory_urls: false # so that the pages open from the disk too

theme:
  name: readthedocs
  highlightjs: false # it would come from another host; Pygments colours the code instead
  navigation_depth: 3
extra_css: [site.css, pygments.css]
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /source/

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [autograd, envs, rl]
          options:
            docstring_style: null
            extensions: [griffe_inherited_docstrings]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Start here:
      - tutorials/enemy.md
      - tutorials/robot.md
      - From a Value to your own algorithm: tutorials/backpropagation.md
      - tips.md
      - demos.md
      - duel.md
  - Your problem:
      - environments.md
      - checking.md
      - spaces.md
      - game-loops.md
      - worlds.md
  - Training:
      - agents.md
      - cli.md
      - runs.md
      - self-play.md
      - imitation.md
      - sweeps.md
      - threads.md
  - Shipping:
      - files.md
      - devices.md
      - engines.md
  - Extending:
      - algorithms.md
      - engine.md
      - compiler.md
      - architecture.md
  - Measurements:
      - benchmarks.md
      - learning.md
      - reliability.md
  - API reference:
      - Overview: api.md
      - pocketrl: api-pocketrl.md
      - pocketrl.algorithms: api-algorithms.md
      - pocketenvs: api-pocketenvs.md
      - pocketautograd: api-pocketautograd.md
      - nn, optim and scalar: api-nn.md
