"""CIFAR-10 and CIFAR-100, in either official form."""
