"""Ways to say what a scene shows, and the facts that the starter's text encoder scores.

Only training captions are made from the phrases: no prompt is ever matched against them.
"""


def _split(table: dict[str, str]) -> dict[str, list[str]]:
    """Each entry's phrases.

    The first is the usual one, and is repeated so that it is drawn more often.
    """
    phrases = {key: words.split(", ") for key, words in table.items()}
    return {key: words[:1] * (len(words) // 4) + words for key, words in phrases.items()}


PLACES = _split(
    {
        "room": (
            "room, interior, indoors, indoor space, inside a house, inside a building, "
            "home interior, chamber, empty room, house interior, bathroom, basement, "
            "hotel interior, cabin interior, attic, shop interior, indoor, inside, cellar, "
            "dungeon, spaceship interior, castle interior, store"
        ),
        "living room": (
            "living room, lounge, sitting room, apartment, flat, family room, loft, "
            "room with a sofa, den, living area, salon, tv room, penthouse, parlour, parlor, "
            "livingroom, condo, drawing room"
        ),
        "bedroom": (
            "bedroom, hotel room, guest room, room with a bed, master bedroom, dorm room, "
            "child's room, suite, nursery, hospital room, motel room, playroom"
        ),
        "kitchen": (
            "kitchen, dining room, kitchenette, cafe, restaurant, "
            "room with cabinets and a counter, pantry, diner, bar, pub, bakery, canteen"
        ),
        "office": (
            "office, study, workspace, library, classroom, room with desks, meeting room, "
            "laboratory, workshop, home office, conference room, lab"
        ),
        "hall": (
            "hall, gallery, museum, lobby, warehouse, large empty room, showroom, ballroom, "
            "studio, garage, corridor, factory, church, gym, photo studio, cathedral, temple, "
            "hallway, hangar, foyer, palace, station, theatre, barn"
        ),
        "outdoors": (
            "landscape, outdoors, outside, outdoor scene, open country, nature, wilderness, "
            "scenery, open air"
        ),
        "meadow": (
            "meadow, field, grassland, countryside, park, lawn, green hills, farmland, garden, "
            "grassy plain, green field, rolling hills, grass, savanna, moor, prairie, farm, "
            "pasture field, steppe, vineyard"
        ),
        "forest": (
            "forest, woods, pine forest, clearing among trees, jungle, grove, green forest, "
            "trees, forest trail, rainforest, orchard, swamp"
        ),
        "desert": (
            "desert, dunes, sand dunes, arid plain, canyon, sahara, wasteland, dry sandy land, "
            "red desert, mars, badlands, mesa, outback"
        ),
        "beach": (
            "beach, coast, seaside, ocean, shore, sea, tropical island, lake, bay, sandy beach, "
            "blue ocean, harbour, seashore, coastline, lakeside, harbor, pier"
        ),
        "mountains": (
            "mountains, mountain range, alps, valley, peaks, highlands, rocky cliffs, "
            "mountain pass, volcano, mountain, alpine valley, summit, mountainside, fjord"
        ),
        "snow": (
            "snow, snowy field, winter landscape, arctic, snowy landscape, frozen plain, "
            "ice field, snowy hills, snowy mountains, snowy forest, white snow, ski slope, "
            "winter, tundra, glacier, snowfield, wintry landscape, antarctica"
        ),
        "city": (
            "city, street, city street, town, urban road, alley, city square, skyscrapers, "
            "village street, buildings, downtown, cityscape, suburb, plaza, parking lot, highway"
        ),
        "courtyard": (
            "courtyard, patio, walled yard, terrace, roofless ruin, walled garden, rooftop, "
            "backyard"
        ),
    }
)

# "at noon" follows the place, and a word that ends in "+" stands before it.
TIMES = _split(
    {
        "day": (
            "at noon, in the daytime, by day, in the morning, in the afternoon, in daylight, "
            "daytime+, daylit+, morning+, afternoon+, in natural light, on a summer day, "
            "daylight, at midday, midday+"
        ),
        "sunset": (
            "at sunset, at sunrise, at dawn, at golden hour, in the evening sun, sunset+, "
            "golden hour, sunrise+, as the sun sets, in warm low sun, under an orange sky, "
            "in golden light, with the sun going down, under a red sky, at daybreak, "
            "at first light, in late afternoon sun"
        ),
        "dusk": (
            "at dusk, at twilight, at blue hour, after sunset, in the evening, twilight+, "
            "evening+, before dawn, in fading light, under a purple sky, at nightfall"
        ),
        "night": (
            "at night, by night, after dark, in the dark, late at night, night+, nighttime+, "
            "in darkness, dark+, at night by lamplight, under a black sky, night, at midnight, "
            "by candlelight, candlelit+, lamplit+, at nighttime"
        ),
    }
)
WEATHERS = _split(
    {
        "clear": (
            "under a clear sky, clear+, cloudless+, in fine weather, with no clouds, clear sky, "
            "without a cloud"
        ),
        "cloudy": (
            "with clouds, cloudy+, partly cloudy, with scattered clouds, "
            "under fluffy white clouds, with a few clouds"
        ),
        "overcast": (
            "overcast+, under a grey sky, under an overcast sky, in dull weather, overcast, "
            "under a gray sky, in soft diffuse light, under thick cloud cover, with no sun, "
            "under a white sky, gloomy+, dreary+, under a leaden sky"
        ),
        "storm": (
            "stormy+, in a storm, in the rain, rainy+, under dark clouds, in heavy rain, "
            "with thunder and lightning, in bad weather, under storm clouds, in a thunderstorm, "
            "in drizzle, drizzly+, in a blizzard, in a downpour, while it is raining"
        ),
        "fog": (
            "foggy+, in fog, in the mist, misty+, in thick fog, hazy+, in haze, in smoke, "
            "smoky+, in smog, shrouded in mist"
        ),
    }
)
TIME_AND_WEATHER = _split(
    {
        "day clear": (
            "sunny+, sunlit+, in bright sunshine, under a blue sky, on a sunny day, in full sun, "
            "blue sky, under a blazing sun, in harsh sunlight, sun-drenched+"
        ),
        "day cloudy": ("on a cloudy day, with white clouds in a blue sky"),
        "day overcast": ("on a grey day, on an overcast day, on a dull morning"),
        "day storm": ("on a rainy day, on a stormy afternoon"),
        "night clear": (
            "under the stars, starry+, moonlit+, in moonlight, under a full moon, "
            "under a starry sky"
        ),
    }
)

COLORS = _split(
    {
        "white": (
            "white, pure white, off-white, whitewashed, snow white, bright white, chalk, pearl, "
            "plain white"
        ),
        "beige": (
            "beige, cream, sand, tan, cream-coloured, taupe, khaki, ivory, sandstone, oatmeal, "
            "champagne, sandy"
        ),
        "grey": (
            "grey, gray, concrete, silver, stone, light grey, slate, cement, ash, steel, pewter, "
            "pale gray"
        ),
        "black": (
            "black, jet black, dark grey, ebony, matte black, charcoal, onyx, obsidian, pitch black"
        ),
        "red": (
            "red, dark red, scarlet, burgundy, brick, red brick, cherry, maroon, deep red, "
            "crimson, ruby, wine, vermilion, blood red, reddish"
        ),
        "orange": (
            "orange, terracotta, amber, rust, peach, copper, burnt orange, tangerine, apricot, "
            "pumpkin, coral"
        ),
        "yellow": (
            "yellow, gold, mustard, pale yellow, bright yellow, ochre, lemon, golden, canary, "
            "saffron, butter"
        ),
        "green": (
            "green, dark green, olive, sage, mint, lime, forest green, light green, emerald, "
            "jade, moss, pistachio, greenish"
        ),
        "teal": ("teal, cyan, aqua, blue-green, sea green, turquoise, aquamarine, petrol"),
        "blue": (
            "blue, light blue, dark blue, sky blue, cobalt, azure, deep blue, royal blue, navy, "
            "indigo, sapphire, cerulean, ultramarine, navy blue, midnight blue"
        ),
        "purple": (
            "purple, lavender, plum, lilac, mauve, deep purple, violet, amethyst, aubergine, orchid"
        ),
        "pink": (
            "pink, rose, magenta, pastel pink, salmon, hot pink, blush, fuchsia, bubblegum, "
            "dusty rose"
        ),
        "brown": (
            "brown, wooden, wood, oak, timber, wood-panelled, dark brown, log, chocolate, "
            "walnut, mahogany, coffee, chestnut"
        ),
    }
)
# The starter's text encoder gives these in its first channels, in this order: FACT_SCALE if a text
# states one, else 0.
FACTS = [*PLACES, *TIMES, *WEATHERS, *COLORS]
FACT_SCALE = 3

WALL_PHRASES = (
    "with {} walls, with {} walls, {}+, {}+, painted {}, {} walls, with walls in {}, {}-walled+, "
    "with {} wallpaper, "
    "where the walls are {}, with the walls painted {}, with {} paint on the walls"
).split(", ")

# What people add, which says nothing that the pictures vary in.
ADJECTIVES = (
    "cozy, modern, small, spacious, old, beautiful, quiet, minimalist, rustic, elegant, simple, "
    "wide, peaceful, "
    "vast, luxurious, abandoned, scandinavian, japanese, industrial, futuristic, vintage, "
    "lonely, bright, warm"
).split(", ")
STYLES = (
    "photorealistic, 8k, highly detailed, hdri, 360 panorama, cinematic, high quality, realistic "
    "photo, wide angle, "
    "sharp focus, equirectangular, no people, beautiful lighting, award winning photograph"
).split(", ")
OPENINGS = [
    "a",
    "a",
    "a",
    "a",
    "",
    "",
    "",
    "the",
    "an",
    "a photo of a",
    "a view of the",
    "standing in a",
    "a {} in a",
]
THINGS = ["chair", "sofa", "car", "table", "vase", "ball", "bed", "dog"]
INDOOR_EXTRAS = (
    "with large windows, with a {} sofa, with a {} rug, with {} curtains, with a wooden floor, "
    "with plants, "
    "with a {} floor, with a high ceiling, with {} furniture, overlooking the sea, with a view "
    "of the mountains, "
    "overlooking the city, in the woods, with a fireplace, with lamps, with a garden outside, "
    "with snow outside"
).split(", ")
OUTDOOR_EXTRAS = (
    "with a {} car, with {} flowers, with a path, with a distant horizon, with rocks, with a "
    "river, with a few trees, "
    "with a small house, with a {} tent, with birds"
).split(", ")
