site_name: Sonder
site_description: Agents that understand and learn from other agents
# Any warning fails the build: a broken link or anchor, or a page that `nav` leaves out.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
use_directory_urls: false
exclude_docs: |
  /site/*.py
  __pycache__/
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md]

theme:
  name: mkdocs
  color_mode: auto
  nav_style: dark
  highlightjs: false
extra_css: [site/style.css, site/code.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [platform, cluster, policies, envs]
          options:
            allow_inspection: false
            heading_level: 3
            members_order: source
            filters: ["!^_", "!^parts$", "!^read$"]
            line_length: 80
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            merge_init_into_class: true

nav:
  - Home: README.md
  - Values:
      - guides/values.md
      - values.md
      - logs.md
      - explanations.md
      - tutorials/recorded-behaviour.md
  - Training:
      - guides/considerate.md
      - training.md
      - emote.md
      - policies.md
      - Methods:
          - methods/perspective.md
          - methods/analogy.md
          - methods/selfish.md
          - methods/oracle.md
          - methods/e-feature.md
          - methods/e-image.md
          - methods/sympathy.md
          - methods/b-vis.md
          - methods/b-invis.md
      - rllib.md
      - stock-rllib.md
      - tutorials/own-method.md
      - tutorials/own-learner.md
      - results.md
  - Dilemmas:
      - dilemmas.md
      - teams.md
      - Methods:
          - methods/reciprocal.md
          - methods/shared.md
          - methods/svo.md
          - methods/inequity-aversion.md
  - Sharing:
      - guides/sharing.md
      - cooperation.md
      - cooperation-trust.md
      - cooperation-scenarios.md
      - cooperation-service.md
      - cooperation-results.md
  - Worlds:
      - games.md
      - tutorials/own-game.md
      - environments.md
      - tutorials/own-environment.md
      - own-agents.md
      - public-environments.md
      - recordings.md
  - Studies:
      - guides/paper.md
      - reports.md
      - sweeps.md
      - resume.md
      - clusters.md
      - gpu.md
      - speed.md
      - sizes.md
  - Reference:
      - installing.md
      - glossary.md
      - commands.md
      - api.md
      - references.md
      - architecture.md
      - CHANGELOG.md
