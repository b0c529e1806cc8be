# one
id = "a\"\u00e9" // two
n = -1.5 /* three */
list = [1, "b", [true], { c = 2 },]
block { a = 1, "b/c" = false }
block { }
labelled "x" y { z = 1 }
text = <<-END
    kept
  END
