from verilmdp.cli.app import main

main()
