// Marks this folder as a CATLASS checkout. The stand-in compiler reads the declarations in ../../../cann/include.
