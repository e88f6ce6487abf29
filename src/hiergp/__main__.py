from hiergp.cli import main

main()
