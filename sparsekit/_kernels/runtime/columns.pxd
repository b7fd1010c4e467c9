# A tag's size is a number of columns, which gives the compiler a constant trip count.
ctypedef struct Columns1:
    char columns[1]
ctypedef struct Columns2:
    char columns[2]
ctypedef struct Columns3:
    char columns[3]
ctypedef struct Columns4:
    char columns[4]
ctypedef struct Columns8:
    char columns[8]
ctypedef struct Columns16:
    char columns[16]
ctypedef struct Columns32:
    char columns[32]
ctypedef struct AnyColumns:
    char unused
