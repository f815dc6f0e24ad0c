// The detector's reasons in a sentence each. One that is not listed is shown as it is.

export const whyOpened = new Map([
  ["spike", "The value rose well above its band."],
  ["dip", "The value fell well below its band."],
  ["shift", "The value moved to another level and stayed there."],
  ["drift", "The value has crept further than it normally does."],
  ["noise", "The value swings much more than it normally does."],
  ["frozen", "The value has stopped changing, which it normally does not."],
  ["threshold", "The value is past its rule's threshold, and outside its band."],
  ["hard limit", "The value is past its rule's hard limit."],
  ["silent", "Points have stopped arriving."],
]);

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
