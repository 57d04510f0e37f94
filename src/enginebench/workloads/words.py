"""Common English words, each a single token in most vocabularies."""

NOUNS = """
man woman child friend teacher doctor driver writer student worker family group team class city
town country house room door window wall floor table book letter story word name number question
answer problem idea plan point fact reason result report record picture paper card map road
street bridge river water fire light sound music game ball car train boat ship horse dog cat bird
fish tree field farm garden land world star moon sun day night week month year time hour morning
school office market bank store church court law rule power money price cost work job business
company system program machine engine box bag key clock glass stone wood food bread hand head
face eye heart voice line page list note song film news party king mother father brother sister
"""
VERBS = """
found made took gave saw knew left kept held brought bought sold built moved opened closed
followed changed needed wanted liked used called asked helped showed turned reached passed
carried covered watched joined raised checked tested studied described explained
"""
ADJECTIVES = """
new old good great small large long short high low young early late big little strong simple
clear dark white black red green blue cold warm quiet busy open free full hard real whole main
local public common special recent modern final first last next other same
"""
DETERMINERS = "the the the a this that one every our their his her my your another"
PREPOSITIONS = "in on at near with from for under over behind before after without beside"
CONJUNCTIONS = "and but because while when so although until"
# Those that stay one token without a space before them.
OPENERS = """
answer bag ball bank big bird black blue boat book box bread bridge brother built business called
car card cat changed checked child church city class clear clock closed cold common company cost
country court covered dark day doctor dog door driver early engine eye face fact family farm
father field film final fire first fish floor food found free friend full game glass good great
green group hand hard head heart held high horse hour house job joined key king land large last
late law left letter light line list little local long low machine made main man map market
modern money month moon mother music name needed new news next night note number office old open
opened other page paper party picture plan point power price problem program public question
quiet raised real reason recent record red report result river road room rule same school ship
short simple small sold song sound special star stone store story street strong student sun
system table team tested time town train tree used voice wall warm water week white window woman
wood word work worker world writer year young
"""
