"""The small device. Its one file, fewbits_lite.py, is also the distribution fewbits-lite."""
