name: nbhelpers
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.15
  - pytorch-cpu>=2.4,<2.15
  - anywidget>=0.9
  - cattrs>=24.1
  - chardet>=7.4.1
  - cloudpickle>=3
  - ipykernel!=7.0.0
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - nibabel>=5.2
  - numpy>=1.23.5
  - openpyxl>=3.1
  - pandas>=2.1
  - pillow>=10
  - pydicom>=3.0.1
  - pynrrd>=1
  - python-isal>=1.6
  - python-xxhash>=3
  - tqdm>=4.66
  - pip
  - pip:
      - --editable .
