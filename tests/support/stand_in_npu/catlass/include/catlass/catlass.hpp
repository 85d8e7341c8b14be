// Marks this folder as a CATLASS checkout. The stand-in compiler reads no header.
