site_name: photonic-qcn
site_description: Turn a trained quantum-transport classifier into a photonic chip
strict: true
exclude_docs: "*.py*"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              returns_multiple_items: false
              warnings: false
            docstring_section_style: list
            extensions: [docs/docstrings.py]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            separate_signature: true
            show_source: false
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Train on your own table: tables.md
      - Design a chip: design.md
      - Bring your own Hamiltonian: hamiltonian.md
      - Design on your own process: platforms.md
      - Study yield and tolerances: tolerance.md
      - Export a die: export.md
      - Work with your own tools: interop.md
      - Fit the test structures: structures.md
      - Calibrate a die: calibrate.md
  - Background:
      - Physics: physics.md
      - Glossary: glossary.md
      - IQC and IQC-AIL: iqc.md
      - The QCN paper: paper-qcn.md
      - The IQC paper: paper-iqc.md
  - Reference:
      - File formats and limits: formats.md
      - Python API: api.md
      - API reference: reference.md
      - Measured figures: benchmarks.md
      - Architecture: architecture.md
