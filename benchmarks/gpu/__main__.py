from benchmarks.gpu.comparison import main

main()
