def pytest_addoption(parser):
    parser.addoption("--data", help="a folder of .npz files, each holding X and y, to time as well")
    parser.addoption("--seed", type=int, default=2027, help="of the synthetic data")
    parser.addoption("--cells", default="", help="time only the cells whose names match this regex")
