from memory_server.entry import main

if __name__ == "__main__":
    main()
