usage:
  mandatory-flags:
    desc: Run it in an environment where enginebench is installed; it builds the engines itself.
    flags: --cores 1
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: false
