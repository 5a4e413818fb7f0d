/** Words that people use for one another when they ask for something, a group a line: actions, then things. */
export const SYNONYMS = `
create add make new insert generate build
delete remove erase drop clear destroy
update edit modify change alter
get fetch retrieve read obtain
find search lookup query locate discover
list show display enumerate view
run execute launch start invoke
stop cancel abort kill terminate
write save store persist
send post publish share
copy duplicate clone
move rename transfer
convert transform export
check verify validate test
fix repair debug correct
summarize summary overview digest
analyze analysis evaluate assess insight
compare difference diff
calculate compute math arithmetic equation
translate translation language
recommend suggest advice
buy purchase shop order product
book reserve reservation
learn study education course teach tutor
draw sketch paint art
remind reminder alarm notify notification alert
track monitor watch
scrape crawl extract
folder directory
file document pdf
image picture photo screenshot
video movie film clip
audio sound voice speech
music song playlist
chart graph plot diagram visualize
website site webpage page url link
web internet online
email mail inbox
message chat conversation
calendar schedule meeting appointment event
task todo ticket issue
bug error exception failure
repository repo
code program script software
database db sql table
spreadsheet excel sheet csv
user account profile
config setting configuration preference
shell terminal command
paper article publication research academic
news headline
weather forecast temperature rain
map location place address
route direction navigation
travel trip vacation tour
flight airline airport
hotel accommodation lodging
food restaurant meal recipe dish
price cost fee
money currency finance financial
stock equity invest
job career employment hire
company business organization
house home apartment property
car vehicle auto
law legal regulation
health medical
exercise workout fitness
game play
latest recent current`
  .trim()
  .split("\n")
  .map((line) => line.split(" "));
