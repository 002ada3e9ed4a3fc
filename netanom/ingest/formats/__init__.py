"""One reader for each form that measured traffic comes in. Each returns `Samples`, and `sampling` picks among them."""
