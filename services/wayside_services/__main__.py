from wayside_services.cli.main import main

main()
